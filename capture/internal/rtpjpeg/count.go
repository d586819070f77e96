package rtpjpeg

import "sync"

const longestCode = 16 // bits

// codes is a Huffman table: for each length, the first code, the one after the last, and their symbols.
type codes [longestCode + 1]struct {
	first, limit uint32
	symbols      []byte
}

// standardCodes holds the tables for luma's DC and AC, and then chroma's.
var standardCodes = sync.OnceValue(func() (tables *[2][2]codes) {
	tables = new([2][2]codes)
	for data := standard()[huffmanTables][4:]; len(data) > 0; {
		table, counts := &tables[data[0]&1][data[0]>>4], data[1:1+longestCode]
		data = data[1+longestCode:]
		next := uint32(0)
		for i, count := range counts {
			row := &table[i+1]
			row.first, row.limit, row.symbols = next, next+uint32(count), data[:count]
			next, data = row.limit<<1, data[count:]
		}
	}
	return tables
})

// countUnits returns how many whole units a scan holds, and how many of them precede its first restart marker.
func countUnits(scan []byte, lumaRows int) (units, interval int) {
	var run []byte // the data since the last marker, unstuffed
	for at := 0; at < len(scan); at++ {
		switch {
		case scan[at] != 0xFF:
			run = append(run, scan[at])
		case at+1 == len(scan):
		case scan[at+1] == 0:
			run, at = append(run, 0xFF), at+1
		case scan[at+1] >= firstRestart && scan[at+1] <= lastRestart:
			units += (&bitReader{data: run}).units(lumaRows)
			if interval == 0 {
				interval = units
			}
			run, at = run[:0], at+1
		}
	}
	return units + (&bitReader{data: run}).units(lumaRows), interval
}

type bitReader struct {
	data []byte
	at   int // bits
}

func (r *bitReader) units(lumaRows int) int {
	tables := standardCodes()
	for count := 0; ; count++ {
		for block := range 2*lumaRows + 2 {
			table := &tables[0]
			if block >= 2*lumaRows {
				table = &tables[1]
			}
			if !r.skipBlock(&table[0], &table[1]) {
				return count
			}
		}
	}
}

func (r *bitReader) skipBlock(dc, ac *codes) bool {
	const endOfBlock = 0
	_, ok := r.skipValue(dc)
	for place := 1; ok && place < tableSize; {
		var symbol byte
		if symbol, ok = r.skipValue(ac); symbol == endOfBlock {
			break
		}
		place += int(symbol>>4) + 1
	}
	return ok
}

// skipValue passes a code and the bits that its symbol announces.
func (r *bitReader) skipValue(table *codes) (symbol byte, ok bool) {
	var window uint32
	for i := r.at / 8; i < r.at/8+4; i++ {
		if window <<= 8; i < len(r.data) {
			window |= uint32(r.data[i])
		}
	}
	window <<= r.at % 8
	for length := 1; length <= longestCode; length++ {
		if row, code := &table[length], window>>(32-length); code < row.limit {
			symbol = row.symbols[code-row.first]
			r.at += length + int(symbol&15)
			return symbol, r.at <= 8*len(r.data)
		}
	}
	return 0, false
}
