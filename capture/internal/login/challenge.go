package login

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/icholy/digest"
)

// challenge is parsed here because the digest library refuses what cameras send: several challenges in one
// header, names in capitals, unquoted values with punctuation, and missing or extra commas.
type challenge struct {
	scheme     string // lower case, as are the parameters' names
	parameters map[string]string
}

var (
	// A word alone is a scheme; with "=" it is a parameter, quoted or not.
	term    = regexp.MustCompile(`([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*)))?`)
	escaped = regexp.MustCompile(`\\(.)`)
)

func parse(headers []string) []*challenge {
	var all []*challenge
	for _, match := range term.FindAllStringSubmatch(strings.Join(headers, ", "), -1) {
		name := strings.ToLower(match[1])
		switch {
		case match[2] == "":
			all = append(all, &challenge{scheme: name, parameters: map[string]string{}})
		case len(all) > 0:
			all[len(all)-1].parameters[name] = escaped.ReplaceAllString(match[3], "$1") + match[4]
		}
	}
	return all
}

// choose takes the first Digest challenge that can be answered, or else Basic.
func choose(headers []string) (*challenge, error) {
	all := parse(headers)
	if len(all) == 0 {
		return &challenge{scheme: "basic"}, nil // a bare 401
	}
	var basic *challenge
	for _, c := range all {
		switch c.scheme {
		case "basic":
			basic = c
		case "digest":
			if asked, _ := c.digest(); digest.CanDigest(asked) {
				return c, nil
			}
		}
	}
	if basic == nil {
		return nil, fmt.Errorf("the camera asks for a login of the kind %.40q; set it to Digest (MD5 or SHA-256) or Basic",
			strings.TrimSpace(all[0].scheme+" "+all[0].parameters["algorithm"]))
	}
	return basic, nil
}

// digest returns the library's form of the challenge, and whether its algorithm is the "-sess" variant.
func (c *challenge) digest() (asked *digest.Challenge, session bool) {
	p := c.parameters
	algorithm := strings.Replace(strings.ToUpper(p["algorithm"]), "SHA256", "SHA-256", 1)
	if session = algorithm == "MD5-SESS" || algorithm == "SHA-256-SESS"; session {
		algorithm = strings.TrimSuffix(algorithm, "-SESS")
	}
	return &digest.Challenge{
		Realm: p["realm"], Nonce: p["nonce"], Opaque: p["opaque"], Algorithm: algorithm,
		QOP: strings.Fields(strings.ReplaceAll(strings.ToLower(p["qop"]), ",", " ")),
	}, session
}

func (c *challenge) stale() bool { return strings.EqualFold(c.parameters["stale"], "true") }

func (c *challenge) same(other *challenge) bool {
	return c.scheme == other.scheme && c.parameters["nonce"] == other.parameters["nonce"]
}
