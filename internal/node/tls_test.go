package node

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/youmark/pkcs8"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type identity struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// issue signs a certificate, or with a nil issuer makes a root.
func issue(t *testing.T, issuer *identity, template x509.Certificate) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.BasicConstraintsValid = true
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(time.Hour)
	}
	if issuer == nil {
		issuer = &identity{&template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.certificate, key.Public(), issuer.key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	return &identity{certificate, key}
}

func named(name string) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}}}
}

func authority(name string) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true}
}

func armour(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (i *identity) pem() string { return armour("CERTIFICATE", i.certificate.Raw) }

func (i *identity) keyPEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(i.key)
	return armour("PRIVATE KEY", der)
}

// client trusts a root, and presents a chain whoever has signed it.
func client(root *identity, chain ...*identity) *tls.Config {
	var own tls.Certificate
	for _, i := range chain {
		own.Certificate, own.PrivateKey = append(own.Certificate, i.certificate.Raw), chain[0].key
	}
	c := &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }}
	c.RootCAs.AddCert(root.certificate)
	return c
}

const (
	amqps = "listeners.ssl.1 = " + anyPort + `
		ssl_options.certfile = $(DIR)/server.pem
		ssl_options.keyfile = $(DIR)/server.key
		ssl_options.cacertfile = $(DIR)/ca.pem`
	verified = "ssl_options.verify = verify_peer\nauth_mechanisms.1 = EXTERNAL\nauth_mechanisms.2 = PLAIN"
)

func secureSite(t *testing.T) (s *site, root *identity) {
	s, root = newSite(t), issue(t, nil, authority("root"))
	s.put("ca.pem", root.pem())
	s.install(issue(t, root, named("server")))
	return s, root
}

func (s *site) install(server *identity) {
	s.put("server.pem", server.pem())
	s.put("server.key", server.keyPEM())
}

func (s *site) withPassword(c *tls.Config) error {
	_, err := s.dial("guest:guest", "", amqp.Config{TLSClientConfig: c})
	return err
}

func (s *site) withCertificate(c *tls.Config) error {
	_, err := s.dial("", "", amqp.Config{TLSClientConfig: c, SASL: []amqp.Authentication{&amqp.ExternalAuth{}}})
	return err
}

// refuses expects a client to be turned away, and the log to say why.
func (s *site) refuses(err error, why string) {
	s.t.Helper()
	if err == nil {
		s.t.Fatalf("a client was let in, in spite of %q", why)
	}
	s.awaitLog(why)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log.Reset()
}

func TestMessagesCrossTLSAndAStopIsAnnounced(t *testing.T) {
	s, root := secureSite(t)
	conn, err := s.start(amqps).dial("guest:guest", "", amqp.Config{TLSClientConfig: client(root)})
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	must(t, err)
	deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
	must(t, err)
	for _, size := range []int{0, 100, 3 << 20, 20_000} {
		body := make([]byte, size)
		rand.Read(body)
		must(t, ch.Publish("", q.Name, false, false, amqp.Publishing{Body: body}))
		if d := <-deliveries; d.DeliveryTag == 0 || !bytes.Equal(d.Body, body) {
			t.Fatalf("%d bytes came back as %d others", size, len(d.Body))
		}
	}
	if state := s.core.Connections().List()[0].Describe().TLS; state == nil || state.Version != tls.VersionTLS13 {
		t.Errorf("the connection is listed with %+v", state)
	}
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	must(t, s.Close())
	fails(t, <-closed, "320")
}

func TestAClientThatSpeaksNoTLSIsDropped(t *testing.T) {
	s, _ := secureSite(t)
	for _, c := range []struct{ timeout, greeting, why string }{
		{"200", "", "the handshake took more than 200ms"},
		{"infinity", "AMQP\x00\x00\x09\x01", "does not look like a TLS handshake"},
	} {
		conn, err := net.Dial("tcp", s.start(amqps, "handshake_timeout = "+c.timeout).address(config.AMQP, true))
		must(t, err)
		_, err = io.WriteString(conn, c.greeting)
		must(t, err)
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
		s.awaitLog(c.why)
	}
}

func TestACertificateNamesItsUser(t *testing.T) {
	s, root := secureSite(t)
	subject := func(parts ...pkix.AttributeTypeAndValue) pkix.Name { return pkix.Name{ExtraNames: parts} }
	part := func(value string, oid ...int) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: oid, Value: value}
	}
	holder := issue(t, root, x509.Certificate{
		Subject: subject(part("com", 0, 9, 2342, 19200300, 100, 1, 25), part("Mü", 2, 5, 4, 7), part("S", 2, 5, 4, 9),
			part(`A, B "x"`, 2, 5, 4, 10), part("first", 2, 5, 4, 3), part("#orders ", 2, 5, 4, 3), part("a@b.c", 1, 2, 840, 113549, 1, 9, 1)),
		DNSNames: []string{"a.example", "b.example"}, EmailAddresses: []string{"x@example.com"},
		URIs: []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/orders"}}, IPAddresses: []net.IP{{10, 0, 0, 1}},
	})
	const alternative = "ssl_cert_login_from = subject_alternative_name\n"
	for rule, user := range map[string]string{
		"":                                  `EMAILADDRESS=a@b.c,CN=\#orders\ ,CN=first,O=A\, B \"x\",2.5.4.9=S,L=M\C3\BC,DC=com`,
		"ssl_cert_login_from = common_name": "first,#orders ",
		alternative + "ssl_cert_login_san_index = 1":    "b.example",
		alternative + "ssl_cert_login_san_type = email": "x@example.com",
		alternative + "ssl_cert_login_san_type = uri":   "spiffe://shop/orders",
		alternative + "ssl_cert_login_san_type = ip":    "10.0.0.1",
	} {
		s.start(amqps, verified, rule)
		fails(t, s.withCertificate(client(root, holder)), "403")
		must(t, s.core.Catalog().Define(catalog.Definitions{Users: []catalog.User{{Name: user}}, Grants: []catalog.Grant{{User: user, Vhost: "/"}}}))
		must(t, s.withCertificate(client(root, holder)))
		if got := s.core.Connections().List()[0].User; got != user {
			t.Errorf("%q logs in as %q", rule, got)
		}
	}
	// No name at all must not be taken for the owner's, which is empty.
	s.start(amqps, verified, alternative)
	s.refuses(s.withCertificate(client(root, issue(t, root, named("guest")))), "lacks the name")
}

// insistent answers with EXTERNAL's name although only PLAIN was offered.
type insistent struct{ asked int }

func (i *insistent) Response() string { return "" }

func (i *insistent) Mechanism() string {
	i.asked++
	if i.asked == 1 {
		return "PLAIN"
	}
	return "EXTERNAL"
}

func TestOnlyAVerifiedCertificateCounts(t *testing.T) {
	s, root := secureSite(t)
	const byName = "ssl_cert_login_from = common_name"
	guest, middle, expired := issue(t, root, named("guest")), issue(t, root, authority("middle")), named("guest")
	expired.NotAfter = time.Now().Add(-time.Hour)
	far, forged := issue(t, middle, named("guest")), issue(t, issue(t, nil, authority("root")), named("guest"))

	s.start(amqps, verified, byName)
	must(t, s.withCertificate(client(root, far, middle)))
	must(t, s.withPassword(client(root, guest)))
	s.refuses(s.withPassword(client(root)), "didn't provide a certificate")
	s.refuses(s.withCertificate(client(root, forged)), "unknown authority")
	s.refuses(s.withCertificate(client(root, issue(t, root, expired))), "has expired")

	s.start(amqps, verified, byName, "ssl_options.fail_if_no_peer_cert = false", "ssl_options.depth = 0")
	must(t, s.withPassword(client(root)))
	must(t, s.withCertificate(client(root, guest)))
	fails(t, s.withCertificate(client(root)), "SASL")
	s.refuses(s.withPassword(client(root, forged)), "unknown authority")
	s.refuses(s.withCertificate(client(root, far, middle)), "the setting depth forbids")
	_, err := s.dial("", "", amqp.Config{SASL: []amqp.Authentication{&insistent{}}})
	s.refuses(err, "unknown authentication mechanism 'EXTERNAL'")

	s.start(amqps, byName, "auth_mechanisms.1 = EXTERNAL")
	fails(t, s.withCertificate(client(root, guest)), "SASL")
	fails(t, s.withPassword(client(root, guest)), "SASL")
}

func TestVersionsAndCiphersAreLimited(t *testing.T) {
	s, root := secureSite(t)
	older := func(suite uint16) *tls.Config {
		c := client(root)
		c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{suite}
		return c
	}
	s.start(amqps, "ssl_options.versions.1 = tlsv1.3")
	s.refuses(s.withPassword(older(tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384)), "unsupported versions")
	s.start(amqps, "ssl_options.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384")
	s.refuses(s.withPassword(older(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)), "no cipher suite")
	must(t, s.withPassword(client(root)))
	if suite := s.core.Connections().List()[0].Describe().TLS.CipherSuite; suite != tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 {
		t.Errorf("it chose %s", tls.CipherSuiteName(suite))
	}
}

func TestHTTPSHasSettingsOfItsOwn(t *testing.T) {
	s, root := secureSite(t)
	const keys = "X.ip = 127.0.0.1\nX.port = 0\nX.certfile = $(DIR)/server.pem\nX.keyfile = $(DIR)/server.key\nX.cacertfile = $(DIR)/ca.pem"
	s.start(strings.ReplaceAll(keys, "X", "management.ssl"), "management.ssl.verify = verify_peer", strings.ReplaceAll(keys, "X", "prometheus.ssl"))
	known := client(root, issue(t, root, named("guest")))
	for login, status := range map[string]int{"guest:guest@": http.StatusOK, "": http.StatusUnauthorized} {
		if reply, body, err := s.get(config.API, known, login, "/api/whoami"); err != nil || reply.StatusCode != status {
			t.Errorf("%q got %q, %v", login, body, err)
		}
	}
	if _, body, err := s.get(config.API, client(root), "guest:guest@", "/api/whoami"); err == nil {
		t.Errorf("a client with no certificate got %q", body)
	}
	if _, body, err := s.get(config.Metrics, client(root), "", "/metrics"); !strings.Contains(body, "rabbitmq_connections") {
		t.Errorf("the metrics are %.100q, %v", body, err)
	}
}

func TestCertificatesAreRenewedWithoutARestart(t *testing.T) {
	s, old := secureSite(t)
	veteran := issue(t, old, named("veteran"))
	open, err := s.start(amqps, verified).dial("guest:guest", "", amqp.Config{TLSClientConfig: client(old, veteran)})
	must(t, err)

	const complaint = "the old ones stay"
	root := issue(t, nil, authority("new"))
	server, newcomer := issue(t, root, named("server")), issue(t, root, named("newcomer"))
	s.put("server.pem", server.pem())
	s.awaitLog("private key does not match")
	must(t, s.withPassword(client(old, veteran)))
	s.Reload()
	if s.logged(complaint) != 2 {
		t.Errorf("%d complaints; want one for the change and one for the reload", s.logged(complaint))
	}

	s.put("ca.pem", root.pem())
	s.put("server.key", server.keyPEM())
	eventually(t, "the new certificates are in use", func() bool { return s.withPassword(client(root, newcomer)) == nil })
	s.refuses(s.withPassword(client(root, veteran)), "unknown authority")
	_, err = open.Channel()
	must(t, err)
}

func TestCertificatesAsPeopleKeepThem(t *testing.T) {
	s, root := secureSite(t)
	middle := issue(t, root, authority("middle"))
	server := issue(t, middle, named("server"))
	const password = "ssl_options.password = s3cret"
	encrypted, err := pkcs8.MarshalPrivateKey(server.key, []byte("s3cret"), nil)
	must(t, err)
	plain, err := x509.MarshalECPrivateKey(server.key)
	must(t, err)
	older, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", plain, []byte("s3cret"), x509.PEMCipherAES256) //nolint:staticcheck // as OpenSSL 1 did
	must(t, err)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

	chain, key, ca := server.pem()+middle.pem(), server.keyPEM(), root.pem()
	for _, c := range []struct{ certificate, key, ca, line, fault string }{
		{server.pem(), key, ca + middle.pem(), "", ""},
		{windows(chain), windows(key), windows(ca), "", ""},
		{key + chain, key + chain, ca, "", ""},
		{chain, armour("ENCRYPTED PRIVATE KEY", encrypted), ca, password, ""},
		{chain, string(pem.EncodeToMemory(older)), ca, password, ""},
		{chain, armour("ENCRYPTED PRIVATE KEY", encrypted), ca, "", "server.key: the key is encrypted"},
		{chain, armour("ENCRYPTED PRIVATE KEY", encrypted), ca, password + "?", "server.key: cannot decrypt"},
		{chain, root.keyPEM(), ca, "", "does not match"},
		{chain, chain, ca, "", "server.key: it holds no private key"},
		{key, key, ca, "", "server.pem: it holds no certificate"},
		{chain[:len(chain)-99], key, ca, "", "server.pem: a certificate is cut short"},
		{chain, key, "", "", "ca.pem: it holds no certificate"},
	} {
		s.put("server.pem", c.certificate)
		s.put("server.key", c.key)
		s.put("ca.pem", c.ca)
		if c.fault != "" {
			fails(t, s.try(amqps, c.line), c.fault)
		} else {
			must(t, s.start(amqps, c.line).withPassword(client(root)))
		}
	}
}

func TestHTTPSWithNoSettingsUsesThoseOfAMQPButAsksForNoCertificate(t *testing.T) {
	s, root := secureSite(t)
	s.start(amqps, verified, "ssl_options.versions.1 = tlsv1.3", "management.listener.ssl = true",
		"management.listener.ip = 127.0.0.1\nmanagement.listener.port = 0\nprometheus.ssl.ip = 127.0.0.1\nprometheus.ssl.port = 0")
	old := client(root)
	old.MaxVersion = tls.VersionTLS12
	for protocol, path := range map[*config.Protocol]string{config.API: "/api/whoami", config.Metrics: "/metrics"} {
		if reply, body, err := s.get(protocol, client(root), "guest:guest@", path); err != nil || reply.StatusCode != http.StatusOK {
			t.Errorf("%s gives %.100q, %v", path, body, err)
		}
		_, _, err := s.get(protocol, old, "guest:guest@", path)
		fails(t, err, "protocol version")
	}
	s.refuses(s.withPassword(client(root)), "didn't provide a certificate")
}
