package sources

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"

	"gantry/internal/oldtls"
	"gantry/internal/textfile"
)

const maxCAFile = 4 << 20 // bytes; a system's whole bundle is about 200 KiB

// fingerprintFiller is what OpenSSL, browsers and Windows put around and between the digits.
var fingerprintFiller = regexp.MustCompile(`(?i)^\s*sha-?256(?:\s*fingerprint)?\s*[:=/]?|[\s:\x{200e}-]`)

// Trust says which certificate a camera may show under TLS. With nothing set, it is one that the machine trusts.
type Trust struct {
	// CAFile holds the certificates, in PEM or DER, that are trusted in place of the machine's.
	CAFile string
	// Fingerprint is the SHA-256 of the one certificate to accept, whatever its names and dates.
	Fingerprint string
	// SkipVerify accepts any certificate.
	SkipVerify bool
}

// tlsConfig returns nil for the machine's own trust. Old versions and ciphers go with the settings that are for one
// camera's own certificate, as nobody issues one to firmware of that age.
func (t Trust) tlsConfig() (*tls.Config, error) {
	switch {
	case t.CAFile != "" && t.Fingerprint != "", t.SkipVerify && t.CAFile+t.Fingerprint != "":
		return nil, errors.New("set only one of ca_file, fingerprint and skip_verify")
	case t.SkipVerify:
		return oldtls.Allow(&tls.Config{InsecureSkipVerify: true}), nil
	case t.Fingerprint != "":
		return pinned(t.Fingerprint)
	case t.CAFile != "":
		roots, err := readAuthorities(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		return &tls.Config{RootCAs: roots}, nil
	}
	return nil, nil
}

func pinned(fingerprint string) (*tls.Config, error) {
	want, err := hex.DecodeString(fingerprintFiller.ReplaceAllString(fingerprint, ""))
	if err != nil || len(want) != sha256.Size {
		return nil, errors.New("fingerprint must be the certificate's SHA-256, which is 64 hex digits; leave it out, and the error on connecting shows it")
	}
	return oldtls.Allow(&tls.Config{
		InsecureSkipVerify: true, // the check below takes its place
		VerifyConnection: func(state tls.ConnectionState) error {
			if got := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(got[:], want) {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: errors.New("it does not have the fingerprint that is set")}
			}
			return nil
		},
	}), nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	text, err := textfile.ReadLoosely(path, maxCAFile)
	if err == nil && roots.AppendCertsFromPEM([]byte(text)) {
		return roots, nil
	}
	// Cameras and Windows also export the binary form.
	if certificate := readDER(path); certificate != nil {
		roots.AddCert(certificate)
		return roots, nil
	}
	if err == nil {
		err = fmt.Errorf("%s holds no certificate in PEM or DER form", path)
	}
	return nil, err
}

func readDER(path string) *x509.Certificate {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxCAFile {
		return nil
	}
	data, _ := os.ReadFile(path) // the caller has met any error already
	certificate, _ := x509.ParseCertificate(data)
	return certificate
}
