package edit

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// wrapping is what lies between a file's bytes and its text.
type wrapping struct {
	encoding encoding.Encoding
	// head is the byte-order marks, and tail the Ctrl-Z that DOS ends a file with.
	head, tail string
}

// unwrap keeps line ends, and any bytes of a code page in comments.
func unwrap(content []byte) (string, wrapping, error) {
	w := wrapping{encoding: encoding.Nop}
	switch {
	case bytes.HasPrefix(content, []byte{0xFF, 0xFE}):
		w.encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(content, []byte{0xFE, 0xFF}):
		w.encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	whole, _ := w.encoding.NewDecoder().String(string(content)) // these decoders replace, and never fail
	rest := strings.TrimLeft(whole, "\uFEFF")
	text := strings.TrimRight(rest, "\x1a")
	w.head, w.tail = whole[:len(whole)-len(rest)], rest[len(text):]
	if !bytes.Equal(w.wrap(text), content) {
		return "", w, errors.New("the file has bytes that are not UTF-16; save it as UTF-8")
	}
	return text, w, nil
}

func (w wrapping) wrap(text string) []byte {
	content, _ := w.encoding.NewEncoder().Bytes([]byte(w.head + text + w.tail)) // as above
	return content
}
