// Package textfile reads text as editors save it: UTF-8, or UTF-16 with its byte-order mark, with any line ends.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Unreadable stands for bytes that are not in the file's encoding, such as an accented letter in a Windows code page.
// Which letter was meant depends on the code page, and the file does not name that.
const Unreadable = '\uFFFD'

// NotUTF8 says what is wrong with a line that holds Unreadable, and NotText with one that holds a NUL.
const (
	NotUTF8 = "this line has a character that is not UTF-8, as when Notepad saves as ANSI; save the file as UTF-8"
	NotText = "this is not plain text, or is UTF-16 without a byte-order mark; save the file as UTF-8"
)

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Read returns a file of at most limit bytes as UTF-8 with \n line ends. The file may be a pipe.
func Read(path string, limit int64) (string, error) {
	text, err := ReadLoosely(path, limit)
	if at := strings.IndexRune(text, Unreadable); at >= 0 {
		return "", faultAt(path, text[:at], NotUTF8)
	}
	return text, err
}

// ReadLoosely is Read for a format with comments, where Unreadable does no harm. The caller refuses it elsewhere.
func ReadLoosely(path string, limit int64) (string, error) {
	data, err := Bytes(path, limit)
	if err != nil {
		return "", err
	}
	text := Decode(data)
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", faultAt(path, before, NotText)
	}
	return text, nil
}

// Bytes returns a file of at most limit bytes as it is.
func Bytes(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is too large; the limit is %d bytes", path, limit)
	}
	return data, err
}

// Decode returns the bytes as UTF-8 with \n line ends, and refuses nothing.
func Decode(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // these decoders replace, and never fail
	// A second mark comes from joining files, and a last Ctrl-Z from DOS's copy.
	return lineEnds.Replace(strings.TrimRight(strings.TrimLeft(strings.ToValidUTF8(string(data), string(Unreadable)), "\uFEFF"), "\x1a"))
}

func faultAt(path, before, problem string) error {
	return fmt.Errorf("%s:%d: %s", path, strings.Count(before, "\n")+1, problem)
}
