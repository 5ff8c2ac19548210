package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
)

// certificates are those of one set of TLS settings. Each handshake takes the last that were valid.
type certificates struct {
	settings *config.TLS
	logger   *slog.Logger
	current  atomic.Pointer[loaded]

	mu   sync.Mutex
	seen pemFiles // valid or not, so that a fault is logged once
}

type loaded struct {
	config *tls.Config
	chain  []*x509.Certificate
}

func loadCertificates(listeners []config.Listener, logger *slog.Logger) (map[*config.TLS]*certificates, error) {
	all := map[*config.TLS]*certificates{}
	for _, l := range listeners {
		if l.TLS == nil || all[l.TLS] != nil {
			continue
		}
		c := &certificates{settings: l.TLS, logger: logger}
		if err := c.load(readPEM(l.TLS)); err != nil {
			return nil, fmt.Errorf("cannot use TLS for %s: %w", l.Protocol, err)
		}
		all[l.TLS] = c
	}
	return all, nil
}

func (c *certificates) forClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	return c.current.Load().config, nil
}

func (c *certificates) chain() []*x509.Certificate { return c.current.Load().chain }

// reload compares the files' contents, not their times: a new file may have an old time, or be behind a symbolic link.
func (c *certificates) reload(always bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files, err := readPEM(c.settings)
	if files == c.seen && !always {
		return
	}
	err = c.load(files, err)
	if err != nil {
		c.logger.Error("the new certificates cannot be used, so the old ones stay", "cause", err.Error())
	}
}

func (c *certificates) load(files pemFiles, unread error) error {
	c.seen = files
	if unread != nil {
		return unread
	}
	s := c.settings
	chain, key, authorities, err := files.parse(s)
	if err != nil {
		return err
	}
	// With no tickets, every connection is judged by the CAs of the moment.
	next := &tls.Config{Certificates: []tls.Certificate{pairOf(chain, key)}, MinVersion: tls.VersionTLS12, CipherSuites: s.CipherSuites, SessionTicketsDisabled: true}
	if s.Versions != nil {
		next.MinVersion, next.MaxVersion = slices.Min(s.Versions), slices.Max(s.Versions)
	}
	if s.VerifyPeer {
		next.ClientCAs, next.ClientAuth, next.VerifyConnection = x509.NewCertPool(), tls.RequireAndVerifyClientCert, c.checkDepth
		if s.OptionalPeer {
			next.ClientAuth = tls.VerifyClientCertIfGiven
		}
		for _, authority := range authorities {
			next.ClientCAs.AddCert(authority)
		}
	}
	c.current.Store(&loaded{next, chain})
	if expiry := chain[0].NotAfter; time.Now().After(expiry) {
		c.logger.Warn("the certificate has expired", "file", s.CertFile, "expiry", expiry)
	} else {
		c.logger.Info("certificate loaded", "file", s.CertFile, "expiry", expiry)
	}
	return nil
}

func (c *certificates) checkDepth(state tls.ConnectionState) error {
	most := c.settings.Depth
	if most == nil || len(state.VerifiedChains) == 0 ||
		slices.ContainsFunc(state.VerifiedChains, func(chain []*x509.Certificate) bool { return intermediates(chain) <= *most }) {
		return nil
	}
	return fmt.Errorf("the client's certificate is more than %d intermediates from its root, which the setting depth forbids", *most)
}

// intermediates counts a chain's intermediate CAs, trusted ones included, since cacertfile often holds them beside the root.
func intermediates(chain []*x509.Certificate) (n int) {
	for _, certificate := range chain[1:] {
		if !selfIssued(certificate) {
			n++
		}
	}
	return n
}
