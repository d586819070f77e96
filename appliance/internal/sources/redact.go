package sources

import (
	"regexp"
	"strings"
)

const mask = "xxxxx"

var (
	// Cheap cameras take the login in the query, or in a path such as /user=admin&password=secret. The value goes
	// on to the next parameter, as people leave an & in it unescaped.
	secretName    = regexp.MustCompile(`(?i)(?:pass(?:word|wd|code)?|pwd?|psw|loginpas|token|auth|secret|key|signature|\bp)(?:=|%3D)`)
	nextParameter = regexp.MustCompile(`&[\w.-]+=`)
	// Makers invent names for the password, so a query's longer values are shown only under names known to be harmless.
	longParameter = regexp.MustCompile(`[?&]([^=&?]*)=([^&]{4,})`)
	harmlessName  = regexp.MustCompile(`(?i)^(?:action|camera|channel|(?:video)?codec(?:type)?|compression|format|fps|height|msubmenu|` +
		`(?:stream)?profile|proto|quality|res(?:olution)?|stream|subtype|transportmode|type|unicast|user(?:name)?|usr|width)$`)
	// A host and port, or a login that lacks the @ and what follows.
	authority = regexp.MustCompile(`^(?:\[[^]]*\]|[^\[:/?]*):([^/?]*)`)
	port      = regexp.MustCompile(`^\d{0,5}\s*$`)
)

// Redact masks the passwords in a URL, even in one that does not parse. Where in doubt, it masks more.
func Redact(address string) string {
	if !IsLive(address) && !mistypedURL.MatchString(address) && !strings.Contains(address, "://") && !strings.Contains(address, "?") {
		return address
	}
	return redact(address)
}

func redact(address string) string {
	// A secret parameter can itself hold an @, so what to hide is settled on the text as given.
	hidden := make([]bool, len(address))
	for _, span := range append(secretParameters(address), secretLogin(address)) {
		for i := span[0]; i < span[1]; i++ {
			hidden[i] = true
		}
	}
	var shown strings.Builder
	for i := range hidden {
		if !hidden[i] {
			shown.WriteByte(address[i])
		} else if i == 0 || !hidden[i-1] {
			shown.WriteString(mask)
		}
	}
	return shown.String()
}

// secretLogin returns the span of the password before the host, which may be empty.
func secretLogin(address string) [2]int {
	start := 0
	if before, _, found := strings.Cut(address, "://"); found && !strings.ContainsAny(before, ":@") {
		start = len(before) + len("://")
	}
	rest := address[start:]
	colon, at := strings.IndexByte(rest, ':'), strings.LastIndexByte(rest, '@')
	switch match := authority.FindStringSubmatch(rest); {
	case colon >= 0 && colon < at:
		return [2]int{start + colon + 1, start + at}
	case at >= 0 && !strings.ContainsAny(rest[:at], "/?"): // a token, or a login with its colon mistyped or escaped
		return [2]int{start, start + at}
	case start > 0 && match != nil && !port.MatchString(match[1]): // the @ is missing, so the password may end anywhere
		return [2]int{start + len(match[0]) - len(match[1]), len(address)}
	}
	return [2]int{}
}

func secretParameters(address string) (spans [][2]int) {
	for _, name := range secretName.FindAllStringIndex(address, -1) {
		end := len(address)
		if next := nextParameter.FindStringIndex(address[name[1]:]); next != nil {
			end = name[1] + next[0]
		}
		spans = append(spans, [2]int{name[1], end})
	}
	for _, match := range longParameter.FindAllStringSubmatchIndex(address, -1) {
		if !harmlessName.MatchString(address[match[2]:match[3]]) {
			spans = append(spans, [2]int{match[4], match[5]})
		}
	}
	return spans
}
