package taglist

import (
	"bytes"
	"io"
	"strconv"
	"unicode"

	"gantry/appliance/internal/sheet"
)

// columns are promised: a new one goes at the end.
var columns = []string{"protocol", "camera", "tag", "topic", "field", "address", "reference", "words", "type", "description"}

// firstHolding is register 0 in the six-digit notation of SCADA drivers.
const firstHolding = 400001

// Reference is a Modbus row's Address in that notation.
func (r Row) Reference() int { return firstHolding + r.Address }

// WriteCSV writes the rows, less their values, as RFC 4180 has it.
func WriteCSV(w io.Writer, rows []Row) error {
	var text bytes.Buffer
	sheet.WriteRecord(&text, columns...)
	for _, r := range rows {
		var address, reference, words string
		if r.Protocol == Modbus {
			address, reference, words = strconv.Itoa(r.Address), strconv.Itoa(r.Reference()), strconv.Itoa(r.Words)
		}
		sheet.WriteRecord(&text, r.Protocol, sheet.Text(r.Camera), r.Tag(), sheet.Text(r.Topic), sheet.Text(r.Field),
			address, reference, words, r.Type, sheet.Text(r.Description))
	}
	// Excel reads UTF-8 only after a byte order mark, which some importers take for part of the first column's name.
	if bytes.ContainsFunc(text.Bytes(), func(c rune) bool { return c > unicode.MaxASCII }) {
		if _, err := io.WriteString(w, sheet.ByteOrderMark); err != nil {
			return err
		}
	}
	_, err := text.WriteTo(w)
	return err
}
