package onvif

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxTextRunes = 400
	maxSlugBytes = 40
	// masked stands where a device put a password.
	masked = "PASSWORD"
	// A shorter password, such as 101 or live, is found by chance in paths and names.
	minDistinctPassword = 6
)

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

func slug(text string) string {
	text = strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return strings.TrimRight(text[:min(len(text), maxSlugBytes)], "-")
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

// oneLine leaves nothing that could end a YAML comment, or that a terminal would act on.
func oneLine(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > maxTextRunes {
		return string(runes[:maxTextRunes]) + "..."
	}
	return string(runes)
}

// account is the user's login.
type account struct{ username, password string }

// spellings are the forms in which a device may repeat the password.
func (a account) spellings() []string {
	if a.password == "" {
		return nil
	}
	return []string{
		base64.StdEncoding.EncodeToString([]byte(a.username + ":" + a.password)),
		url.QueryEscape(a.password), url.PathEscape(a.password), a.password,
	}
}

func (a account) mask(text string) string {
	for _, spelling := range a.spellings() {
		if len(spelling) >= minDistinctPassword {
			text = strings.ReplaceAll(text, spelling, masked)
		}
	}
	return text
}

// shown makes a device's text fit for a Result.
func (a account) shown(text string) string { return oneLine(a.mask(text)) }
