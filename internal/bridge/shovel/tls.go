package shovel

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
)

// tlsConfig reads the files for each connection, so that renewed ones are taken up.
func (r *runner) tlsConfig(t *definitions.TLS) (_ *tls.Config, err error) {
	settings := &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: !t.Verify || t.ServerName == ""}
	if t.CAFile != "" && t.Verify {
		settings.RootCAs, err = readAuthorities(t.CAFile)
		if err != nil {
			return nil, err
		}
	}
	if t.Verify && t.ServerName == "" {
		settings.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, settings.RootCAs) }
	}
	if t.CertFile != "" {
		pair, err := r.supervisor.options.KeyPair(t.CertFile, t.KeyFile, t.KeyPassword)
		if err != nil {
			return nil, err
		}
		settings.Certificates = []tls.Certificate{*pair}
	}
	return settings, nil
}

// readAuthorities has one error for every fault, since a policymaker is not to learn what files the node has.
func readAuthorities(path string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 { // a pipe, or a file in /proc, might never end
		if text, err := textfile.Read(path); err == nil && pool.AppendCertsFromPEM([]byte(text)) {
			return pool, nil
		}
	}
	return nil, fmt.Errorf("the cacertfile %s is no file of certificates in PEM that the node can read", path)
}

// verifyChain checks all but the name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
