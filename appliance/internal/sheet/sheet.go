// Package sheet writes CSV that a spreadsheet opens without changing or running any of it.
package sheet

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ByteOrderMark makes Excel read a file as UTF-8.
const ByteOrderMark = "\ufeff"

// WriteRecord writes one line as RFC 4180 has it. It also quotes semicolons and tabs, unlike encoding/csv,
// as spreadsheets may split there too.
func WriteRecord(text *bytes.Buffer, cells ...string) {
	for i, cell := range cells {
		if i > 0 {
			text.WriteByte(',')
		}
		if strings.ContainsAny(cell, ",;\t\"\r\n") {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		text.WriteString(cell)
	}
	text.WriteString("\r\n")
}

// formulaStarts includes the apostrophe, so that taking one off always gives the name back.
const formulaStarts = "=+-@＝＋－＠#'"

var (
	// numeric has no letters but those of exponents, times and English months.
	numeric = regexp.MustCompile(`(?i)^(\PL|[etz]|[ap]m?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|` +
		`sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)+$`)
	// loneLetter starts a name such as A1 or T2, which no spreadsheet converts.
	loneLetter = regexp.MustCompile(`^\pL\pL?(\PL|$)`)
)

// Text puts an apostrophe before a cell that a spreadsheet would run as a formula, or turn into a number, date or
// truth value. Quotes do not prevent either.
func Text(cell string) string {
	trimmed := strings.TrimSpace(cell)
	first, _ := utf8.DecodeRuneInString(trimmed)
	converted := strings.ContainsFunc(cell, unicode.IsDigit) && numeric.MatchString(cell) && !loneLetter.MatchString(cell) ||
		strings.EqualFold(trimmed, "true") || strings.EqualFold(trimmed, "false")
	if converted || strings.ContainsRune(formulaStarts, first) {
		return "'" + cell
	}
	return cell
}
