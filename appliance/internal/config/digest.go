package config

import (
	"crypto/sha256"
	"fmt"
	"io"

	"gantry/internal/textfile"
)

// Digest stands for all that a file sets, whatever its comments and layout. It would help to guess a password, so never show it.
type Digest [sha256.Size]byte

// DigestOf is zero for content with broken syntax.
func DigestOf(content []byte) Digest {
	r := &reader{faults: &Faults{}}
	if root := r.parse(textfile.Decode(content)); root != nil && len(r.faults.List) == 0 {
		return root.digest()
	}
	return Digest{}
}

func (v *value) digest() Digest {
	hash := sha256.New()
	v.describe(hash)
	return Digest(hash.Sum(nil))
}

func (v *value) describe(to io.Writer) {
	fmt.Fprintf(to, "%d %q %q %t %d\n", v.kind, v.name, v.text, v.absent(), len(v.items))
	for _, item := range v.items {
		item.describe(to)
	}
}
