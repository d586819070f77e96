package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
)

// tokenPrefix lets people and secret scanners tell a token from a hash or a password.
const tokenPrefix = "gantry_"

const maxTokenNameBytes = 64

var tokenName = regexp.MustCompile(`^[\pL\pN]([\pL\pN ._@-]*[\pL\pN])?$`)

type tokenCommand struct {
	Name string `required:"" placeholder:"NAME" help:"Who will hold it, as the log will call them."`
	Role string `required:"" enum:"view,administer" placeholder:"ROLE" help:"view reads and infers; administer also changes things."`
}

func (c *tokenCommand) Validate() error {
	if c.Name != "" && (!tokenName.MatchString(c.Name) || len(c.Name) > maxTokenNameBytes) {
		return fmt.Errorf("--name takes letters and digits, with spaces or . _ @ - between them, up to %d bytes", maxTokenNameBytes)
	}
	return nil
}

// Run prints the token alone on the first line, for scripts.
func (c *tokenCommand) Run() error {
	token := tokenPrefix + rand.Text()
	_, err := fmt.Fprintf(os.Stdout, `%s

# Give the token above to the client. It is stored nowhere, and cannot be shown again.
# Add the last line to the config, with those of the two above it that are not there yet, and reload:
server:
  tokens:
    - {name: %q, role: %s, sha256: "%x"}
`, token, c.Name, c.Role, sha256.Sum256([]byte(token)))
	return err
}
