package v2client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"gantry/internal/textfile"
)

const (
	maxTokenBytes = 16 << 10
	maxPEMBytes   = 4 << 20
)

// ReadToken reads a file that holds one token. No error shows any of its contents.
func ReadToken(path string) (string, error) {
	text, err := textfile.Read(path, maxTokenBytes)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(text)
	if token == "" {
		return "", fmt.Errorf("%s is empty, and must hold a token", path)
	}
	if err := checkToken(token); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return token, nil
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token must be one word of ASCII, with nothing before or after it")
	}
	return nil
}

// ReadTLS trusts the certificates in caFile and no others, and shows the server the one in certFile. Empty paths are left out.
func ReadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		text, err := textfile.Read(caFile, maxPEMBytes)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	if certFile == "" && keyFile == "" {
		return config, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a client certificate and its key go together, but only one is given")
	}
	certificate, certErr := textfile.Read(certFile, maxPEMBytes)
	key, keyErr := textfile.Read(keyFile, maxPEMBytes)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
