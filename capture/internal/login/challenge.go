package login

import (
	"fmt"
	"strings"

	"github.com/icholy/digest"

	"gantry/internal/wwwauth"
)

type challenge wwwauth.Challenge

// choose takes the first Digest challenge that can be answered, or else Basic.
func choose(headers []string) (*challenge, error) {
	all := wwwauth.Parse(headers)
	if len(all) == 0 {
		return &challenge{Scheme: "basic"}, nil // a bare 401
	}
	var basic *challenge
	for _, offer := range all {
		c := (*challenge)(&offer)
		switch c.Scheme {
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
			strings.TrimSpace(all[0].Scheme+" "+all[0].Parameters["algorithm"]))
	}
	return basic, nil
}

// digest returns the library's form of the challenge, and whether its algorithm is the "-sess" variant.
func (c *challenge) digest() (asked *digest.Challenge, session bool) {
	p := c.Parameters
	algorithm := strings.Replace(strings.ToUpper(p["algorithm"]), "SHA256", "SHA-256", 1)
	if session = algorithm == "MD5-SESS" || algorithm == "SHA-256-SESS"; session {
		algorithm = strings.TrimSuffix(algorithm, "-SESS")
	}
	return &digest.Challenge{
		Realm: p["realm"], Nonce: p["nonce"], Opaque: p["opaque"], Algorithm: algorithm,
		QOP: strings.Fields(strings.ReplaceAll(strings.ToLower(p["qop"]), ",", " ")),
	}, session
}

func (c *challenge) stale() bool { return strings.EqualFold(c.Parameters["stale"], "true") }

func (c *challenge) same(other *challenge) bool {
	return c.Scheme == other.Scheme && c.Parameters["nonce"] == other.Parameters["nonce"]
}
