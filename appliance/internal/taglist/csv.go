package taglist

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// columns are promised: a new one goes at the end.
var columns = []string{"protocol", "camera", "tag", "topic", "field", "address", "reference", "words", "type", "description"}

// firstHolding is register 0 in the six-digit notation of SCADA drivers.
const firstHolding = 400001

// WriteCSV writes the rows, less their values, as RFC 4180 has it.
func WriteCSV(w io.Writer, rows []Row) error {
	var text bytes.Buffer
	writeRecord(&text, columns...)
	for _, r := range rows {
		var address, reference, words string
		if r.Protocol == Modbus {
			address, reference, words = strconv.Itoa(r.Address), strconv.Itoa(firstHolding+r.Address), strconv.Itoa(r.Words)
		}
		writeRecord(&text, r.Protocol, asText(r.Camera), r.Tag(), asText(r.Topic), asText(r.Field),
			address, reference, words, r.Type, asText(r.Description))
	}
	// Excel reads UTF-8 only after a byte order mark, which some importers take for part of the first column's name.
	if bytes.ContainsFunc(text.Bytes(), func(c rune) bool { return c > unicode.MaxASCII }) {
		if _, err := io.WriteString(w, "\ufeff"); err != nil {
			return err
		}
	}
	_, err := text.WriteTo(w)
	return err
}

// writeRecord also quotes semicolons and tabs, unlike encoding/csv, as spreadsheets may split there too.
func writeRecord(text *bytes.Buffer, cells ...string) {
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

// asText puts an apostrophe before a cell that a spreadsheet would run as a formula, or turn into a number, date or
// truth value. Quotes do not prevent either.
func asText(cell string) string {
	trimmed := strings.TrimSpace(cell)
	first, _ := utf8.DecodeRuneInString(trimmed)
	converted := strings.ContainsFunc(cell, unicode.IsDigit) && numeric.MatchString(cell) && !loneLetter.MatchString(cell) ||
		strings.EqualFold(trimmed, "true") || strings.EqualFold(trimmed, "false")
	if converted || strings.ContainsRune(formulaStarts, first) {
		return "'" + cell
	}
	return cell
}
