package sources

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var (
	schemePrefix = regexp.MustCompile(`^\s*([A-Za-z][A-Za-z0-9+.-]*)://`)
	usbPath      = regexp.MustCompile(`^/dev/(?:video\d+|v4l/.+)$`)
	// A camera's URL with its scheme mistyped or left out, which must not be quoted as a file's name.
	mistypedURL = regexp.MustCompile(`(?i)^\s*(?:(?:rtsps?|https?)(?::|;|//)|[^/:@\s]+:.*@[\w.\[\]:-]+(?:/|$))`)
	// What follows the login in a URL whose query has a value with an @ in it, such as a mail address.
	atInQuery = regexp.MustCompile(`^[\w.-]+(?::\d+)?/[^?@]*\?[\w.-]+=`)
)

// splitScheme returns the scheme in lower case and what follows its slashes, or no scheme and the whole.
func splitScheme(address string) (scheme, rest string) {
	match := schemePrefix.FindStringSubmatch(address)
	if match == nil {
		return "", address
	}
	return strings.ToLower(match[1]), strings.TrimSpace(address[len(match[0]):])
}

func filePath(scheme, rest string) (string, error) {
	switch {
	case strings.TrimSpace(rest) == "":
		return "", errors.New("the URL is empty; give rtsp://HOST/PATH, http://HOST/PATH or a file's path")
	case scheme == "" && mistypedURL.MatchString(rest):
		return "", fmt.Errorf("%s: a camera's URL begins with rtsp://, http:// or https://; if this is a file, put ./ before it", Redact(rest))
	case scheme == "":
		return rest, nil
	case strings.HasPrefix(rest, "localhost/"):
		rest = strings.TrimPrefix(rest, "localhost")
	}
	return unescape(rest), nil
}

// cameraURL parses what follows the scheme. Its errors quote none of it.
func cameraURL(scheme, rest string) (*url.URL, error) {
	user, rest := splitLogin(rest)
	// A camera has no use for a fragment, so a # belongs to the path or to a password in the query.
	address, err := url.Parse(scheme + "://" + strings.NewReplacer(" ", "%20", "#", "%23").Replace(rest))
	if err != nil || address.Hostname() == "" {
		return nil, fmt.Errorf("not a valid URL; write it as %s://HOST:PORT/PATH, and give the username and password apart from it", scheme)
	}
	if port, err := strconv.ParseUint(address.Port(), 10, 16); address.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the port must be from 1 to 65535")
	}
	address.User = user
	return address, nil
}

// splitLogin returns the login, which may be nil, and what follows it.
func splitLogin(rest string) (*url.Userinfo, string) {
	at := loginEnd(rest)
	if at < 0 {
		return nil, rest
	}
	if name, password, found := strings.Cut(rest[:at], ":"); found {
		return url.UserPassword(unescape(name), unescape(password)), rest[at+1:]
	}
	return url.User(unescape(rest[:at])), rest[at+1:]
}

// loginEnd returns the place of the @ that ends the login, or -1. People paste passwords with @, /, ? and # in
// them unescaped, so it is the last @, unless what comes before that plainly is the camera's address.
func loginEnd(rest string) int {
	host := func(from int) string {
		text := rest[from:]
		if end := strings.IndexAny(text, "/?"); end >= 0 {
			text = text[:end]
		}
		return text
	}
	if first := host(0); !strings.Contains(first, "@") {
		name, port, err := net.SplitHostPort(first)
		_, notNumber := strconv.Atoi(port)
		if !strings.Contains(first, ":") || isIP(first) || err == nil && notNumber == nil && (strings.Contains(name, ".") || name == "localhost") {
			return -1
		}
	}
	for at := range len(rest) {
		if rest[at] == '@' && (isIP(host(at+1)) || atInQuery.MatchString(rest[at+1:])) {
			return at
		}
	}
	return strings.LastIndexByte(rest, '@')
}

func isIP(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return !strings.Contains(host, "@") && net.ParseIP(strings.Trim(host, "[]")) != nil
}

// unescape leaves text as it is if it has a % that is not an escape.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
