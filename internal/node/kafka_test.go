package node

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (s *site) kafka(secure *tls.Config) *kgo.Client {
	c, err := kgo.NewClient(kgo.SeedBrokers(s.address(config.Kafka, secure != nil)), kgo.DialTLSConfig(secure),
		kgo.SASL(plain.Auth{User: "app", Pass: "secret"}.AsMechanism()))
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return c
}

func TestKafkasClientsComeByTLSAndAreSentToTheAdvertisedAddress(t *testing.T) {
	s, root := secureSite(t)
	s.start(amqps, "kafka.listeners.tcp.1 = "+anyPort, "kafka.listeners.ssl.1 = "+anyPort, "kafka.advertised.tcp = 127.0.0.1:19092",
		"default_vhost = shop", "default_user = app", "default_pass = secret")
	c := s.kafka(client(root))
	_, err := kadm.NewClient(c).CreateTopic(t.Context(), 1, 1, nil, "t")
	must(t, err)
	must(t, c.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr())
	if state, _ := s.core.Inspect(s.core.Catalog().Queue("shop", "t-0")); state.NextOffset != 1 {
		t.Errorf("the partition is %+v", state)
	}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), s.kafka(nil).SeedBrokers()[0])
	must(t, err)
	if net.JoinHostPort(metadata.Brokers[0].Host, strconv.Itoa(int(metadata.Brokers[0].Port))) != "127.0.0.1:19092" {
		t.Errorf("a client without TLS is sent to %+v", metadata.Brokers)
	}
}

// kafkaUser connects with no SASL but what the options give, and returns whom the node takes the client for.
func (s *site) kafkaUser(secure *tls.Config, options ...kgo.Opt) (string, error) {
	id := rand.Text()
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.address(config.Kafka, secure != nil)), kgo.DialTLSConfig(secure), kgo.ClientID(id))...)
	must(s.t, err)
	defer c.Close()
	if _, err := c.SeedBrokers()[0].Request(s.t.Context(), kmsg.NewPtrMetadataRequest()); err != nil {
		return "", err
	}
	for _, entry := range s.core.Connections().List() {
		if c := entry.Describe(); strings.Contains(string(c.ClientProperties), id) {
			return entry.User + " by " + c.Mechanism, nil
		}
	}
	return "", errors.New("the connection is not listed")
}

func (s *site) admitsToKafka(want string, secure *tls.Config, options ...kgo.Opt) {
	s.t.Helper()
	if got, err := s.kafkaUser(secure, options...); got != want {
		s.t.Fatalf("the client is %q, %v; want %s", got, err, want)
	}
}

func (s *site) refusesKafka(why string, secure *tls.Config, options ...kgo.Opt) {
	s.t.Helper()
	_, err := s.kafkaUser(secure, options...)
	s.refuses(err, why)
}

const kafkaAsApp = "kafka.listeners.tcp.1 = " + anyPort + "\ndefault_user = app\ndefault_pass = secret"

func TestAKafkaClientWithNoCredentialsIsTheAnonymousUser(t *testing.T) {
	s := newSite(t).start(kafkaAsApp)
	s.refusesKafka("in kafka.anonymous_user", nil)
	s.start(kafkaAsApp, "kafka.anonymous_user = nobody").refusesKafka("cannot be kafka.anonymous_user: user 'nobody' not found", nil)
	s.start(kafkaAsApp, "kafka.anonymous_user = app").admitsToKafka("app by ANONYMOUS", nil)
	s.refusesKafka("wrong password", nil, kgo.SASL(plain.Auth{User: "app", Pass: "wrong"}.AsMechanism()))
	_, err := s.dial("app:", "", amqp.Config{})
	s.refuses(err, "wrong password")
}

func TestAKafkaClientLogsInByItsCertificate(t *testing.T) {
	s, root := secureSite(t)
	settings := strings.Join([]string{amqps, kafkaAsApp, "kafka.listeners.ssl.1 = " + anyPort, "ssl_cert_login_from = common_name",
		"ssl_options.fail_if_no_peer_cert = false"}, "\n")
	app, stranger := client(root, issue(t, root, named("app"))), client(root, issue(t, root, named("stranger")))
	s.start(settings, verified).admitsToKafka("app by EXTERNAL", app)
	s.admitsToKafka("app by PLAIN", stranger, kgo.SASL(plain.Auth{User: "app", Pass: "secret"}.AsMechanism()))
	s.refusesKafka("gave no credentials", client(root))
	s.refusesKafka("unknown authority", client(root, issue(t, nil, named("app"))))
	s.refusesKafka("lacks the name", client(root, issue(t, root, named(""))))

	s.start(settings, verified, "kafka.anonymous_user = app").refusesKafka("user 'stranger' not found", stranger)
	s.admitsToKafka("app by ANONYMOUS", client(root))
	s.start(settings, "ssl_options.verify = verify_peer").refusesKafka("add EXTERNAL to auth_mechanisms", app)
	s.start(settings, "auth_mechanisms.1 = EXTERNAL").refusesKafka("gave no credentials", app) // nothing verifies it
}

func byScram(user, password string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
}

func TestScramTakesAPasswordHoweverItCame(t *testing.T) {
	const admin = "default_user = app\ndefault_pass = secret\npassword_hashing_module = rabbit_password_hashing_sha256"
	const listener = "kafka.listeners.tcp.1 = " + anyPort
	s := newSite(t).start(admin)
	define := func(user, fields string) {
		must(t, s.importText(`{"users":[{"name":"`+user+`",`+fields+`}],"permissions":[{"user":"`+user+`","vhost":"/","configure":"","write":"","read":""}]}`))
	}
	read := func(path string) string {
		_, body, err := s.get(config.API, nil, "app:secret@", "/api/"+path)
		must(t, err)
		return body
	}
	define("hashed", `"password_hash":"`+catalog.PortableHash("one")+`"`)
	if strings.Contains(read("definitions"), "scram") {
		t.Error("a node with no Kafka listener has made keys")
	}

	s.start(admin, listener).admitsToKafka("app by SCRAM-SHA-512", nil, byScram("app", "secret"))
	define("new", `"password":"two"`)
	s.admitsToKafka("new by SCRAM-SHA-512", nil, byScram("new", "two"))
	s.refusesKafka("has no SCRAM keys yet", nil, byScram("hashed", "one"))
	_, err := s.dial("hashed:one", "", amqp.Config{})
	must(t, err)
	s.admitsToKafka("hashed by SCRAM-SHA-512", nil, byScram("hashed", "one"))
	exported := read("definitions")
	if strings.Contains(read("users"), "scram") {
		t.Error("the list of users has their keys")
	}

	s = newSite(t).start(listener)
	must(t, s.importText(exported))
	s.admitsToKafka("hashed by SCRAM-SHA-512", nil, byScram("hashed", "one"))
}

func TestOnlyAnAdministratorWhoHasLoggedInSeesWhoHasScramKeys(t *testing.T) {
	s := newSite(t).start(kafkaAsApp, "kafka.anonymous_user = app", "default_users.reader.password = one", "default_users.keyless.read = .*")
	describe := func(login []kgo.Opt, names ...string) (kadm.DescribedUserSCRAMs, error) {
		c, err := kadm.NewOptClient(append(login, kgo.SeedBrokers(s.address(config.Kafka, false)))...)
		must(t, err)
		defer c.Close()
		return c.DescribeUserSCRAMs(t.Context(), names...)
	}
	for _, login := range [][]kgo.Opt{nil, {byScram("reader", "one")}} {
		if got, err := describe(login); !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			t.Errorf("a stranger gets %v, %v", got, err)
		}
	}
	app := []kgo.Opt{byScram("app", "secret")}
	if got, err := describe(app); err != nil || len(got) != 2 || len(got["reader"].CredInfos) != 2 {
		t.Errorf("all users are %v, %v", got, err)
	}
	if got, err := describe(app, "keyless", "app"); err != nil || !errors.Is(got["keyless"].Err, kerr.ResourceNotFound) || got["app"].Err != nil {
		t.Errorf("two users are %v, %v", got, err)
	}
}
