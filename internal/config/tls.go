package config

import (
	"cmp"
	"crypto/tls"
	"math"
	"regexp"
	"slices"
	"strings"
)

// TLS is the settings of a listener with TLS.
type TLS struct {
	CertFile, KeyFile, CAFile string
	Password                  string // of the key

	VerifyPeer   bool
	OptionalPeer bool // a client may have no certificate, but one that it has must be good
	Depth        *int // the most intermediate certificates in a client's chain

	Versions     []uint16 // sorted; nil for all
	CipherSuites []uint16 // for TLS 1.2; nil for the usual ones
}

type tlsDraft struct {
	TLS
	where             entry // any of its keys
	prefix            string
	used              bool
	requirePeer       *bool
	versions, ciphers []entry
}

var amqpTLSKeys = tlsKeys("ssl_options", "rabbit.ssl_options", func(d *draft) *tlsDraft { return &d.sslOptions })

var certificateKeys = []key{
	{name: "ssl_cert_login_from", usual: "`distinguished_name`", about: "the user of a certificate; or `common_name`, `subject_alternative_name`",
		set: into(oneOf("distinguished_name", CommonName, "subject_alternative_name", "subject_alt_name"), func(d *draft) *string { return &d.loginFrom })},
	{name: "ssl_cert_login_san_type", usual: "`dns`", about: "the type of that alternative name; or `email`, `uri`, `ip`",
		set: into(oneOf(DNSName, Email, URI, IPAddress), func(d *draft) *string { return &d.sanType })},
	{name: "ssl_cert_login_san_index", usual: "0", about: "which of that type",
		set: into(integer(0, math.MaxInt32), func(d *draft) *int { return &d.CertificateUser.Index })},
}

// tlsKeys are the keys under a prefix. terms are the paths of the lists that hold their terms.
func tlsKeys(prefix, terms string, of func(*draft) *tlsDraft) []key {
	keys := []key{
		{name: "certfile", about: "the server's certificate, and any intermediates after it",
			set: into(readable, func(d *draft) *string { return &of(d).CertFile })},
		{name: "keyfile", usual: "`certfile`", about: "its private key",
			set: into(readable, func(d *draft) *string { return &of(d).KeyFile })},
		{name: "password", about: "of that key, if it is encrypted", secret: true,
			set: into(secret, func(d *draft) *string { return &of(d).Password })},
		{name: "cacertfile", about: "the CAs of clients; the server's intermediates may be here too",
			set: into(readable, func(d *draft) *string { return &of(d).CAFile })},
		{name: "verify", usual: "`verify_none`", about: "`verify_peer` asks clients for a certificate, and checks it",
			set: into(either("verify_peer", "verify_none"), func(d *draft) *bool { return &of(d).VerifyPeer })},
		{name: "fail_if_no_peer_cert", usual: "`true` with `verify_peer`", about: "`false` lets in a client that has none",
			set: into(optional(boolean), func(d *draft) **bool { return &of(d).requirePeer })},
		{name: "depth", about: "the most intermediates between a client and its CA",
			set: into(optional(integer(0, 255)), func(d *draft) **int { return &of(d).Depth })},
		{name: "versions.*", usual: "`tlsv1.3`, `tlsv1.2`", about: "a version to accept", set: func(d *draft, e entry) (err error) {
			e.value, err = oneOf("tlsv1.3", "tlsv1.2", "tlsv1.1", "tlsv1", "sslv3")(e.value)
			of(d).versions = append(of(d).versions, e)
			return err
		}},
		{name: "ciphers.*", usual: "Go's", about: "a cipher suite to accept, by OpenSSL's name or IANA's", fromTerm: ciphersTerm, set: func(d *draft, e entry) error {
			of(d).ciphers = append(of(d).ciphers, e)
			return nil
		}},
		{name: "crl_check", set: unenforceable("it reads no revocation lists, so delete the user or replace the CA, and remove this", "false")},
	}
	for i, k := range keys {
		for list := range strings.FieldsSeq(terms) {
			keys[i].term += " " + list + "." + strings.TrimSuffix(k.name, ".*")
		}
		keys[i].name, keys[i].set = prefix+"."+k.name, func(d *draft, e entry) error {
			of(d).prefix, of(d).where = prefix, e
			return k.set(d, e)
		}
	}
	return keys
}

// finishTLS checks the settings of the listener that an entry asks for.
func (d *draft) finishTLS(t *tlsDraft, listener entry) *TLS {
	at := func(name string) entry { return d.entries[t.prefix+"."+name].entry }
	switch {
	case t.used: // by another protocol's listeners
		return &t.TLS
	case t.CertFile == "":
		prefix := cmp.Or(t.prefix, tlsPrefix(listener.key))
		d.fail(listener.errorf("TLS needs a certificate: set %s.certfile and %s.keyfile", prefix, prefix))
	case t.VerifyPeer && t.CAFile == "":
		d.fail(at("verify").errorf("there is nothing to verify clients with: set %s.cacertfile", t.prefix))
	case !t.VerifyPeer && t.requirePeer != nil && *t.requirePeer:
		d.fail(at("fail_if_no_peer_cert").errorf("no client is asked for a certificate: set %s.verify = verify_peer, or remove this", t.prefix))
	}
	t.used = true
	t.KeyFile = cmp.Or(t.KeyFile, t.CertFile)
	t.OptionalPeer = t.requirePeer != nil && !*t.requirePeer
	d.finishVersions(t)
	if len(t.ciphers) > 0 {
		d.finishCiphers(t)
	}
	return &t.TLS
}

// orSSLOptions lets an HTTP listener that has no TLS settings of its own use AMQP's. As in RabbitMQ it then asks for no client's
// certificate, since a browser has none.
func (d *draft) orSSLOptions(own *tlsDraft, listener entry) *tlsDraft {
	if own.prefix != "" || d.sslOptions.CertFile == "" {
		return own
	}
	shared := *d.finishTLS(&d.sslOptions, listener)
	shared.VerifyPeer, shared.OptionalPeer, shared.Depth = false, false, nil
	return &tlsDraft{TLS: shared, used: true}
}

func tlsPrefix(listenerKey string) string {
	switch {
	case strings.Contains(listenerKey, "listeners.ssl."):
		return "ssl_options"
	case strings.HasPrefix(listenerKey, "management.listener."):
		return "management.listener.ssl_opts"
	}
	return listenerKey[:strings.LastIndexByte(listenerKey, '.')]
}

func (d *draft) finishVersions(t *tlsDraft) {
	supported := map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
	for _, e := range t.versions {
		if version, ok := supported[e.value]; ok {
			t.Versions = append(t.Versions, version)
		} else {
			d.notice(e, "has no effect, since usagi speaks nothing older than TLS 1.2")
		}
	}
	slices.Sort(t.Versions)
	if len(t.versions) > 0 && len(t.Versions) == 0 {
		d.fail(t.versions[0].errorf("usagi speaks none of the versions that are listed: add tlsv1.2 or tlsv1.3"))
	}
}

// spelling is all that IANA's and OpenSSL's names for a suite differ in.
var spelling = regexp.MustCompile(`TLS|WITH|CBC|[_-]`)

func suiteNamed(name string) *tls.CipherSuite {
	stem := func(name string) string {
		return strings.Replace(spelling.ReplaceAllString(strings.ToUpper(name), ""), "POLY1305SHA256", "POLY1305", 1)
	}
	for _, suite := range tls.CipherSuites() {
		if stem(suite.Name) == stem(name) {
			return suite
		}
	}
	return nil
}

// finishCiphers drops a version for which no suite is listed. Go lets nobody choose among the suites
// of TLS 1.3, so a list must have all of those or none.
func (d *draft) finishCiphers(t *tlsDraft) {
	modern := map[uint16]bool{}
	for _, e := range t.ciphers {
		switch suite := suiteNamed(e.value); {
		case suite == nil:
			d.notice(e, "names a cipher suite that usagi does not offer")
		case suite.SupportedVersions[0] == tls.VersionTLS13:
			modern[suite.ID] = true
		default:
			t.CipherSuites = append(t.CipherSuites, suite.ID)
		}
	}
	if t.Versions == nil {
		t.Versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	t.Versions = slices.DeleteFunc(t.Versions, func(version uint16) bool {
		return version == tls.VersionTLS12 && len(t.CipherSuites) == 0 || version == tls.VersionTLS13 && len(modern) == 0
	})
	switch {
	case len(t.Versions) == 0:
		d.fail(t.ciphers[0].errorf("usagi offers none of the listed suites in the listed versions: add ECDHE-RSA-AES256-GCM-SHA384, or remove the list"))
	case slices.Contains(t.Versions, tls.VersionTLS13) && len(modern) < 3:
		d.fail(t.ciphers[0].errorf("usagi cannot offer only some suites of TLS 1.3: " +
			"list all of TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384 and TLS_CHACHA20_POLY1305_SHA256, or none"))
	}
}
