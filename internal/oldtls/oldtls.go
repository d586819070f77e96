// Package oldtls lets a client reach cameras whose firmware is too old for today's TLS.
package oldtls

import (
	"crypto/tls"
	"strings"
)

// Allow adds TLS 1.0 and 1.1, RSA key exchange and 3DES to what a client offers, and returns the config.
// The other way to such a camera is no TLS at all. A newer camera still gets the best that it has.
func Allow(config *tls.Config) *tls.Config {
	config.MinVersion = tls.VersionTLS10
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		if !strings.Contains(suite.Name, "RC4") {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	return config
}
