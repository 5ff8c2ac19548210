package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// statisticsLag is how long RabbitMQ may take to show a change in its HTTP API, whose figures are
// gathered every 5 s.
const statisticsLag = 12 * time.Second

// A source is the broker that is being left. It has one AMQP connection at a time.
type source struct {
	api     *nodeclient.API
	address string
	login   amqp.PlainAuth
	tls     *tls.Config // nil for none

	name       string           // of its connections
	properties fieldtable.Table // and theirs
	conn       *connection

	id, cluster      string // the first tells it from other brokers
	usagi, rabbitMQ3 bool
	nodes            int
	lag              time.Duration // of its HTTP API
}

// newSource checks the URLs, and does not connect. Either may leave the login to the other. No error quotes
// one, since it has a password.
func newSource(o Options) (*source, error) {
	over, err := url.Parse(strings.TrimSpace(o.AMQP))
	var uri amqp.URI
	if err == nil {
		uri, err = amqp.ParseURI(over.String())
	}
	// An @ after the host is the end of a password that has a / or a ? in it.
	if err != nil || over.Hostname() == "" || strings.Contains(over.Path+over.RawQuery, "@") || over.Fragment != "" {
		return nil, errors.New("--from-amqp must be amqp://USER:PASSWORD@HOST:PORT, or amqps; percent-encode any / ? # or % in the password")
	}
	if uri.Vhost != "/" && len(o.Vhosts) == 0 {
		return nil, errors.New("--from-amqp names a vhost, but all would be moved: leave it out, or choose vhosts with --vhost")
	}
	web := strings.TrimSpace(o.HTTP)
	if api, err := url.Parse(web); err == nil && api.Host != "" {
		api.User = cmp.Or(api.User, over.User)
		over.User, web = cmp.Or(over.User, api.User), api.String()
	}
	s := &source{address: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), name: "usagi migrate " + rand.Text()}
	s.properties = fieldtable.Table{}.With("connection_name", fieldtable.Text(s.name)).With(amqpclient.CountReturns, fieldtable.Bool(false))
	s.api, err = nodeclient.New(nodeclient.Target{URL: cmp.Or(web, "none"), CAFile: o.CAFile})
	if err != nil {
		return nil, fmt.Errorf("--from-http: %w", err)
	}
	if over.User == nil {
		return nil, errors.New("the source needs a login: put USER:PASSWORD@ before the host in --from-amqp or --from-http")
	}
	s.login.Username = over.User.Username()
	s.login.Password, _ = over.User.Password()
	if uri.Scheme == "amqps" {
		s.tls, err = tlsConfig(uri, o.CAFile)
	}
	return s, err
}

// tlsConfig follows the parameters that RabbitMQ's own URLs have for TLS.
func tlsConfig(uri amqp.URI, caFile string) (_ *tls.Config, err error) {
	config := &tls.Config{ServerName: cmp.Or(uri.ServerName, uri.Host)}
	caFile = cmp.Or(uri.CACertFile, caFile)
	if caFile != "" {
		config.RootCAs, err = nodeclient.Authorities(caFile)
		if err != nil {
			return nil, err
		}
	}
	if uri.CertFile != "" {
		certificate, err := readKeyPair(uri.CertFile, cmp.Or(uri.KeyFile, uri.CertFile))
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificate that --from-amqp names: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	certificate, certErr := textfile.Read(certFile)
	key, keyErr := textfile.Read(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(certificate), []byte(key))
}

func (s *source) close() {
	s.disconnect()
	s.api.Close()
}

func (s *source) disconnect() {
	if s.conn != nil {
		s.conn.Close(closeTimeout) // which lets the source take the last acks first
		s.conn = nil
	}
}

// connect returns the connection to a vhost. The error is a queueError if other vhosts may still be reachable.
func (s *source) connect(ctx context.Context, vhost string) (_ *connection, err error) {
	if s.conn == nil || s.conn.vhost != vhost {
		s.disconnect()
		s.conn, err = dial(ctx, s, vhost)
	}
	return s.conn, err
}

func (s *source) get(ctx context.Context, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.api.Get(ctx, path, reply)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrustedError(s.api.String(), untrusted)
	} else if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	return nil
}

func untrustedError(address string, cause error) error {
	return fmt.Errorf("cannot trust the source at %s: %w; --from-ca-file names the authorities to trust", address, cause)
}

func (s *source) checkAdministrator(ctx context.Context) error {
	var me struct {
		Name string
		Tags any // a list, or before RabbitMQ 3.9 one string
	}
	if err := s.get(ctx, nodeclient.Path("whoami"), &me); err != nil {
		return err
	}
	if !strings.Contains(fmt.Sprint(me.Tags), "administrator") {
		return fmt.Errorf("user %q of the source is no administrator, and so cannot export its definitions", me.Name)
	}
	return nil
}

// detectKind finds out what kind of broker the source is.
func (s *source) detectKind(ctx context.Context) error {
	var overview struct {
		Name    string `json:"cluster_name"`
		Version string `json:"rabbitmq_version"`
		Usagi   string `json:"usagi_version"`
	}
	err := s.get(ctx, nodeclient.Path("overview"), &overview)
	s.id, s.cluster, s.usagi, s.rabbitMQ3 = overview.Name, overview.Name, overview.Usagi != "", definitions.IsRabbitMQ3(overview.Version)
	if !s.usagi {
		s.lag = statisticsLag
	}
	return err
}

// listPath bypasses RabbitMQ's statistics, which may be old or missing, for the figures that it always has.
func (s *source) listPath(what, columns string) string {
	return fmt.Sprintf("%s?disable_stats=%t&enable_queue_totals=true&columns=%s", nodeclient.Path(what), !s.usagi, columns)
}

func (s *source) definitions(ctx context.Context) (definitionSet, error) {
	var export map[string]any
	err := s.get(ctx, nodeclient.Path("definitions"), &export)
	f := definitionsOf(export)
	for _, p := range f["global_parameters"] {
		if p.text("name") == catalog.ClusterIDParameter {
			s.id = p.text("value")
		}
	}
	return f, err
}
