// Package wwwauth reads WWW-Authenticate headers as cameras send them. The digest library refuses several challenges
// in one header, names in capitals, unquoted values with punctuation, and missing or extra commas.
package wwwauth

import (
	"regexp"
	"strings"
)

// Challenge is one way to log in that a server offers.
type Challenge struct {
	Scheme     string // lower case, as are the parameters' names
	Parameters map[string]string
}

var (
	// A word alone is a scheme; with "=" it is a parameter, quoted or not.
	term    = regexp.MustCompile(`([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*)))?`)
	escaped = regexp.MustCompile(`\\(.)`)
)

// Parse returns the challenges in the order sent.
func Parse(headers []string) []Challenge {
	var all []Challenge
	for _, match := range term.FindAllStringSubmatch(strings.Join(headers, ", "), -1) {
		name := strings.ToLower(match[1])
		switch {
		case match[2] == "":
			all = append(all, Challenge{Scheme: name, Parameters: map[string]string{}})
		case len(all) > 0:
			all[len(all)-1].Parameters[name] = escaped.ReplaceAllString(match[3], "$1") + match[4]
		}
	}
	return all
}
