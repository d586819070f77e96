package kserve

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxJSONDepth = 100
	// maxJSONValues is for what lies outside `data`. Each such value takes far more memory than its text.
	maxJSONValues = 10_000
	// jsonCopies is how often a text may be copied while it is read: from UTF-16, and into strings.
	jsonCopies = 2
)

// jsonReader reads JSON as Triton does, which encoding/json cannot: NaN and Infinity are numbers, and a name's case matters.
// It makes one pass, and copies no tensor data. After the first fault it reads nothing more, and err has the reason.
// Null is taken for any type's zero, as that is how many serialisers write a member that was not set.
type jsonReader struct {
	text              []byte
	at, depth, values int
	skipping          bool
	err               error
	// advice ends the message for malformed text.
	advice string
}

// withoutByteOrderMark also turns UTF-16, which is how Windows PowerShell saves a file, into UTF-8.
func withoutByteOrderMark(text []byte) []byte {
	if len(text) == 0 || text[0] < 0xEF {
		return text
	}
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		return decoded
	}
	return text
}

func (r *jsonReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = invalid(format, args...)
	}
}

func (r *jsonReader) malformed(wanted string) {
	r.fail("the JSON is malformed at byte %d, which should be %s%s", r.at, wanted, r.advice)
}

// mistyped refuses the value that the reader is at.
func (r *jsonReader) mistyped(name, wanted string) {
	r.fail("Unable to parse '%s': it must be %s, but is %.40s", name, wanted, r.skip())
}

// peek passes white space, and returns the next byte. That is 0 at the end, or after a fault.
func (r *jsonReader) peek() byte {
	for ; r.at < len(r.text) && r.err == nil; r.at++ {
		if c := r.text[r.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (r *jsonReader) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

// end returns the first fault, or refuses text after the value.
func (r *jsonReader) end() error {
	if r.peek(); r.at < len(r.text) {
		r.malformed("its end")
	}
	return r.err
}

// open enters an array or an object, and reports whether it has anything in it.
func (r *jsonReader) open(name, kind string, opening, closing byte) bool {
	if r.peek() == 'n' {
		r.skip()
		return false
	}
	if !r.take(opening) {
		r.mistyped(name, kind)
		return false
	}
	if r.depth++; r.depth > maxJSONDepth {
		r.fail("the JSON is nested more than %d levels deep, which is the limit", maxJSONDepth)
	}
	if r.take(closing) {
		r.depth--
		return false
	}
	return r.err == nil
}

// more moves on to the next item, or leaves the array or object.
func (r *jsonReader) more(closing byte) bool {
	if !r.skipping {
		if r.values++; r.values > maxJSONValues {
			r.fail("the JSON has over %d values outside the inputs' data, which is the limit", maxJSONValues)
		}
	}
	if r.take(',') {
		return true
	}
	if r.depth--; !r.take(closing) {
		r.malformed("a comma or " + string(closing))
	}
	return false
}

// items yields before each item of an array. The loop must read or skip it.
func (r *jsonReader) items(name string) func(func() bool) {
	return func(yield func() bool) {
		for more := r.open(name, "an array", '[', ']'); more && yield(); more = r.more(']') {
			continue
		}
	}
}

// members yields each name in an object, as a view of the text. The loop must read or skip its value.
func (r *jsonReader) members(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := r.open(name, "an object", '{', '}'); more && yield(r.memberName()); more = r.more('}') {
			continue
		}
	}
}

func (r *jsonReader) memberName() []byte {
	if r.peek() != '"' {
		r.malformed("a name in double quotes")
	}
	name := r.scalar()
	if !r.take(':') {
		r.malformed("a colon")
		return nil
	}
	return unquote(name)
}

// skip checks a value of any type, and returns its text, or nil after a fault.
func (r *jsonReader) skip() []byte {
	first, wasSkipping := r.peek(), r.skipping
	start := r.at
	r.skipping = true
	switch first {
	case '[':
		for more := r.open("", "", '[', ']'); more; more = r.more(']') {
			r.skip()
		}
	case '{':
		for more := r.open("", "", '{', '}'); more; more = r.more('}') {
			r.memberName()
			r.skip()
		}
	default:
		r.scalar()
	}
	if r.skipping = wasSkipping; r.err != nil {
		return nil
	}
	return r.text[start:r.at]
}

// scalar checks a string, number or word, and returns its text.
func (r *jsonReader) scalar() []byte {
	length := 0
	if r.peek() != 0 {
		length = scalarLength(r.text[r.at:])
	}
	if length == 0 {
		r.malformed("a whole string, a number, true, false or null")
		return nil
	}
	r.at += length
	return r.text[r.at-length : r.at]
}

func (r *jsonReader) readString(name string) string {
	switch r.peek() {
	case '"':
		return string(unquote(r.scalar()))
	case 'n':
		r.skip()
	default:
		r.mistyped(name, "a string")
	}
	return ""
}

func (r *jsonReader) readBool(name string) bool {
	if first := r.peek(); first != 't' && first != 'f' && first != 'n' {
		r.mistyped(name, "true or false")
	}
	return string(r.skip()) == "true"
}

func (r *jsonReader) readSize(name string) int64 {
	start := r.at
	size, err := strconv.ParseUint(string(r.skip()), 10, 63)
	if err != nil {
		r.at = start
		r.mistyped(name, "a whole number from 0")
	}
	return int64(size)
}

// readParameters returns nil if there are none.
func (r *jsonReader) readParameters() (values parameters) {
	for name := range r.members("parameters") {
		value, ok := parseScalar(r.skip())
		if !ok {
			r.fail("parameter '%s' must be a string, a number, true or false", name)
		}
		if values == nil {
			values = parameters{}
		}
		values[string(name)] = value
	}
	return values
}

// unquote takes a checked string, or nil. The result is a view of it unless it has escapes.
func unquote(quoted []byte) []byte {
	if len(quoted) < 2 {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it was checked
	return []byte(text)
}
