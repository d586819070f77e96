package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"gantry/appliance/internal/kserve"
	"gantry/internal/textfile"
)

const maxPEMBytes = 4 << 20

// transport is gRPC's encryption and keepalive.
type transport struct {
	tls, mutual                 bool
	certFile, keyFile, rootFile string
	keepalive                   keepalive.ServerParameters
	pings                       keepalive.EnforcementPolicy
}

// defaultTransport is kinder than Triton's: it finds a vanished client in a minute, and hangs up on none for pinging.
func defaultTransport() transport {
	return transport{
		keepalive: keepalive.ServerParameters{Time: time.Minute},
		pings:     keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true},
	}
}

func (t *transport) encrypted() bool { return t.tls || t.mutual }

func (t *transport) check() error {
	switch {
	case t.encrypted() && (t.certFile == "" || t.keyFile == ""):
		return errors.New("gRPC over TLS needs --grpc-server-cert and --grpc-server-key")
	case t.mutual && t.rootFile == "":
		return errors.New("--grpc-use-ssl-mutual needs --grpc-root-cert")
	}
	return nil
}

func (t *transport) options() ([]grpc.ServerOption, error) {
	options := []grpc.ServerOption{grpc.KeepaliveParams(t.keepalive), grpc.KeepaliveEnforcementPolicy(t.pings)}
	if !t.encrypted() {
		return options, nil
	}
	config, err := t.tlsConfig()
	if err != nil {
		return nil, err
	}
	return append(options, kserve.Credentials(credentials.NewTLS(config))), nil
}

func (t *transport) tlsConfig() (*tls.Config, error) {
	chain, chainErr := readPEM("--grpc-server-cert", t.certFile)
	key, keyErr := readPEM("--grpc-server-key", t.keyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("--grpc-server-cert and --grpc-server-key: %w; both must be PEM, and the key must have no passphrase", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if t.mutual {
		roots, err := readPEM("--grpc-root-cert", t.rootFile)
		if err != nil {
			return nil, err
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("--grpc-root-cert: %s holds no PEM certificate", t.rootFile)
		}
	}
	return config, nil
}

func readPEM(flag, path string) ([]byte, error) {
	text, err := textfile.Read(path, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return []byte(text), nil
}
