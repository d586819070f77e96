package dial

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
)

const oldTLSAdvice = "TLS 1.0, TLS 1.1 and RSA ciphers are allowed only with a fingerprint or skip_verify"

// TLS opens a connection and shakes hands. A nil config trusts what the machine does.
func TLS(ctx context.Context, network, address string, config *tls.Config) (net.Conn, error) {
	plain, err := Camera(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if config = config.Clone(); config == nil {
		config = &tls.Config{}
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // Camera has read it
	}
	conn := tls.Client(plain, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		plain.Close()
		return nil, err
	}
	return abrupt{conn}, nil
}

// abrupt closes without TLS's farewell, which waits up to 5 s for a camera that has stopped reading.
type abrupt struct{ *tls.Conn }

func (c abrupt) Close() error { return c.NetConn().Close() }

// explainTLS returns nil for an error that is not about TLS.
func explainTLS(err error) error {
	var (
		certificate *tls.CertificateVerificationError
		record      tls.RecordHeaderError
		alert       *net.OpError
	)
	switch {
	case errors.As(err, &certificate) && len(certificate.UnverifiedCertificates) > 0:
		// The reason for a wrong date quotes the present time, so that no repeat would read the same.
		reason, _, _ := strings.Cut(strings.TrimPrefix(certificate.Err.Error(), "x509: "), ": current time")
		return fmt.Errorf("the camera's certificate is not trusted: %s; if it is the right camera, set its fingerprint to %X, or give its authority as ca_file",
			reason, sha256.Sum256(certificate.UnverifiedCertificates[0].Raw))
	case errors.As(err, &record) && record.Conn != nil:
		return errors.New("this port does not speak TLS; use the camera's TLS port, or leave the s out of the URL's scheme")
	case errors.As(err, &alert) && alert.Op == "remote error":
		return fmt.Errorf("the camera refuses the connection (%w); %s, and it must ask for no client certificate", alert.Err, oldTLSAdvice)
	case err != nil && strings.Contains(err.Error(), "tls: server selected unsupported protocol version"): // it has no type
		return errors.New("the camera speaks only an old version of TLS; " + oldTLSAdvice)
	}
	return nil
}
