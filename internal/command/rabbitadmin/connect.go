package rabbitadmin

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// connect reaches the node as usagi's own commands do if it is named in their way, and else as rabbitmqadmin does.
func (c *call) connect() (err error) {
	named := c.target.URL != "" || c.target.DataDir != ""
	described := slices.ContainsFunc([]string{"host", "port", "base-uri", "username", "password"}, c.options.Changed)
	if !named && (described || os.Getenv("USAGI_URL") == "") {
		c.target.URL, err = c.url()
		if err != nil {
			return err
		}
	}
	c.target.CAFile, c.target.Adjust = cmp.Or(c.target.CAFile, c.option("ssl-ca-cert-file")), c.adjust
	c.node, err = nodeclient.New(c.target)
	return err
}

func (c *call) url() (string, error) {
	base, err := url.Parse(c.option("base-uri"))
	if err != nil || c.option("base-uri") != "" && (base.Host == "" || strings.Contains(base.Path, "@")) { // err would quote the password
		return "", misuse("--base-uri must be http://HOST:PORT, or https; percent-encode any / ? # or %% in a password")
	}
	u, port, prefix := url.URL{Scheme: "http"}, c.option("port"), c.option("path-prefix")
	if c.on("ssl") || base.Scheme == "https" {
		u.Scheme = "https"
	}
	if base.Scheme == "https" && !c.options.Changed("port") {
		port = "443"
	}
	if path.Base(base.Path) == "api" { // version 1 ignores any path, and version 2 has this one
		prefix = cmp.Or(prefix, base.Path)
	}
	// The URI's parts beat the options, unless only those are on the command line.
	part := func(option, inURI, otherwise string) string {
		if c.typed[option] && !c.typed["base-uri"] {
			return otherwise
		}
		return cmp.Or(inURI, otherwise)
	}
	password, _ := base.User.Password()
	u.User = url.UserPassword(part("username", base.User.Username(), c.option("username")), part("password", password, c.option("password")))
	u.Host = net.JoinHostPort(part("host", base.Hostname(), strings.Trim(c.option("host"), "[]")), part("port", base.Port(), port))
	u.Path = path.Join("/", prefix)
	if u.Hostname() == "" {
		return "", misuse("--host is empty")
	}
	return u.String(), nil
}

// adjust applies the options for TLS. Version 1 uses no proxy, whatever the environment says.
func (c *call) adjust(transport *http.Transport) error {
	transport.Proxy = nil
	config := transport.TLSClientConfig
	if certFile := c.option("ssl-cert-file"); certFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, cmp.Or(c.option("ssl-key-file"), certFile))
		if err != nil {
			return fmt.Errorf("cannot read the client's certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	config.InsecureSkipVerify = c.on("ssl-insecure") || c.on("ssl-disable-hostname-verification")
	if config.InsecureSkipVerify && !c.on("ssl-insecure") {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			intermediates := x509.NewCertPool()
			for _, certificate := range state.PeerCertificates[1:] {
				intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: intermediates})
			return err
		}
	}
	return nil
}
