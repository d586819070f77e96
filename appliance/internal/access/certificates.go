package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"gantry/internal/textfile"
)

const (
	maxPEMBytes = 4 << 20
	// watchPeriod is how soon renewed files are picked up.
	watchPeriod = 5 * time.Second
	// expiryNotice is cut to a third of a certificate's life, as short-lived ones are renewed about then.
	expiryNotice = 30 * 24 * time.Hour
)

// certificates are the TLS files, read.
type certificates struct {
	files              TLS
	text               pemText
	config, grpcConfig *tls.Config
	// dated are the certificates of cert_file and client_ca_file, by path.
	dated map[string][]*x509.Certificate
}

type pemText struct{ chain, key, authorities string }

// Check reads the files, and says what is wrong with them.
func (t TLS) Check() error {
	_, err := t.load()
	return err
}

// load returns nil if TLS is off.
func (t TLS) load() (*certificates, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	text, err := t.read()
	if err != nil {
		return nil, err
	}
	return t.parse(text)
}

func (t TLS) read() (pemText, error) {
	if t.CertFile == "" || t.KeyFile == "" {
		return pemText{}, errors.New("server.tls needs both cert_file and key_file")
	}
	var faults []error
	read := func(key, path string) string {
		if path == "" {
			return ""
		}
		text, err := textfile.Read(path, maxPEMBytes)
		if err != nil {
			faults = append(faults, fmt.Errorf("server.tls.%s: %w; it must be a PEM file that this user can read", key, err))
		}
		return text
	}
	text := pemText{read("cert_file", t.CertFile), read("key_file", t.KeyFile), read("client_ca_file", t.ClientCAFile)}
	return text, errors.Join(faults...)
}

func (t TLS) parse(text pemText) (*certificates, error) {
	chain, err := parseCertificates("cert_file", t.CertFile, text.chain)
	if err != nil {
		return nil, err
	}
	if strings.Contains(text.key, "ENCRYPTED PRIVATE KEY") || strings.Contains(text.key, ",ENCRYPTED") {
		return nil, fmt.Errorf("server.tls.key_file: %s has a passphrase; remove it with `openssl pkey -in OLD -out NEW`", t.KeyFile)
	}
	pair, err := tls.X509KeyPair([]byte(text.chain), []byte(text.key))
	if err != nil {
		return nil, fmt.Errorf("server.tls.key_file: %s: %w; it must be the PEM key of the first certificate in %s", t.KeyFile, err, t.CertFile)
	}
	c := &certificates{
		files: t, text: text, dated: map[string][]*x509.Certificate{t.CertFile: chain},
		config: &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}},
	}
	if t.ClientCAFile != "" {
		if c.dated[t.ClientCAFile], err = parseCertificates("client_ca_file", t.ClientCAFile, text.authorities); err != nil {
			return nil, err
		}
		c.config.ClientAuth, c.config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		for _, authority := range c.dated[t.ClientCAFile] {
			c.config.ClientCAs.AddCert(authority)
		}
	}
	c.grpcConfig = c.config.Clone()
	c.grpcConfig.NextProtos = []string{"h2"}
	return c, nil
}

func parseCertificates(key, path, text string) (found []*x509.Certificate, _ error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("server.tls.%s: %s: %w; export the certificate again", key, path, err)
		}
		found = append(found, certificate)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("server.tls.%s: %s holds no PEM certificate; convert a .cer, .der or .pfx file with openssl", key, path)
	}
	return found, nil
}

// admitsSameClients takes nil for no TLS.
func (c *certificates) admitsSameClients(other *certificates) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.config.ClientCAs.Equal(other.config.ClientCAs)
}

// Watch picks up renewed certificates, warns of their expiry and logs the counts of folded refusals, until ctx ends.
func (g *Guard) Watch(ctx context.Context) {
	if g == nil {
		return
	}
	for ticks := time.Tick(watchPeriod); ; {
		select {
		case <-ticks:
			g.renew()
			g.record.flush()
		case <-ctx.Done():
			return
		}
	}
}

func (g *Guard) renew() {
	g.updating.Lock()
	defer g.updating.Unlock()
	next := *g.policy.Load()
	current := next.certificates
	if current == nil {
		return
	}
	text, err := current.files.read()
	if err == nil && text != current.text {
		if next.certificates, err = current.files.parse(text); err == nil {
			g.log.Info("using renewed TLS files", "expires", next.certificates.expiry())
			g.install(&next)
			return
		}
	}
	if err != nil {
		g.record.daily(err.Error(), "the TLS files cannot be used, so the earlier ones stay", "err", err)
	}
	g.warnOfExpiry(current)
}

func (c *certificates) expiry() time.Time { return c.config.Certificates[0].Leaf.NotAfter }

func (g *Guard) warnOfExpiry(c *certificates) {
	if c == nil {
		return
	}
	for path, list := range c.dated {
		for _, certificate := range list {
			if warning := expiryWarning(certificate, time.Now()); warning != "" {
				g.record.daily(warning+string(certificate.Signature), warning,
					"file", path, "subject", certificate.Subject.String(), "from", certificate.NotBefore, "until", certificate.NotAfter)
			}
		}
	}
}

func expiryWarning(certificate *x509.Certificate, now time.Time) string {
	switch left := certificate.NotAfter.Sub(now); {
	case left < 0:
		return "a TLS certificate has expired; replace the file"
	case now.Before(certificate.NotBefore):
		return "a TLS certificate is not valid yet; check this box's clock"
	case left < min(expiryNotice, certificate.NotAfter.Sub(certificate.NotBefore)/3):
		return "a TLS certificate expires soon; replace the file"
	}
	return ""
}
