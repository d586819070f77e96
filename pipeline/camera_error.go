package pipeline

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"
)

// maxErrorLength, in characters, bounds what a camera's own words can add to a report.
const maxErrorLength = 300

var (
	urlLogin = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)
	// Some cameras take the password in the query or the path.
	urlSecret = regexp.MustCompile(`(?i)([?&;/_][\w-]*(?:pass|pwd|pw|pas|token|secret|key|auth)[\w-]*=)[^\s&"]*`)
)

// ConnectionError says in words why the camera's last connection ended or failed. It is one line, with the passwords
// in URLs masked, and is empty before the first failure and while packets arrive.
func (c *Camera) ConnectionError() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connectionError
}

// inWords masks too, as a Source need not have done so.
func inWords(err error) string {
	text := err.Error()
	if errors.Is(err, io.EOF) && text == io.EOF.Error() {
		return "the stream ended"
	}
	text = urlSecret.ReplaceAllString(urlLogin.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx")
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if letters := []rune(text); len(letters) > maxErrorLength {
		return string(letters[:maxErrorLength]) + "..."
	}
	return text
}
