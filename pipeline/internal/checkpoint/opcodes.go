package checkpoint

// Pickle instructions. A digit is the bytes in the number or length that follows, or the size of a tuple.
const (
	opProtocol = 0x80
	opFrame    = 0x95
	opStop     = '.'
	opMark     = '('
	opPop      = '0'
	opPopMark  = '1'
	opPut1     = 'q'
	opPut4     = 'r'
	opMemoize  = 0x94
	opGet1     = 'h'
	opGet4     = 'j'

	opNone       = 'N'
	opTrue       = 0x88
	opFalse      = 0x89
	opInt1       = 'K'
	opInt2       = 'M'
	opInt4       = 'J'
	opLong1      = 0x8a
	opLong4      = 0x8b
	opFloat      = 'G'
	opText1      = 0x8c
	opText4      = 'X'
	opText8      = 0x8d
	opString1    = 'U'
	opString4    = 'T'
	opBytes1     = 'C'
	opBytes4     = 'B'
	opBytes8     = 0x8e
	opByteArray8 = 0x96

	opEmptyTuple = ')'
	opTuple      = 't'
	opTuple1     = 0x85
	opTuple2     = 0x86
	opTuple3     = 0x87
	opEmptyList  = ']'
	opAppend     = 'a'
	opAppends    = 'e'
	opEmptySet   = 0x8f
	opAddItems   = 0x90
	opFrozenSet  = 0x91
	opEmptyDict  = '}'
	opSetItem    = 's'
	opSetItems   = 'u'

	opGlobal       = 'c'
	opStackGlobal  = 0x93
	opReduce       = 'R'
	opNewObject    = 0x81
	opNewObjectEx  = 0x92
	opBuild        = 'b'
	opPersistentID = 'Q'
)

// lengthBytes is the size of the length or memo index that follows an instruction.
func lengthBytes(code byte) uint64 {
	switch code {
	case opLong1, opText1, opString1, opBytes1, opPut1, opGet1:
		return 1
	case opText8, opBytes8, opByteArray8:
		return 8
	}
	return 4
}
