package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestMain(m *testing.M) {
	watchEvery = 10 * time.Millisecond
	// The first stops by itself a second after its last use; the second sleeps for as long as the process lives.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"),
		goleak.IgnoreAnyFunction("gopkg.in/natefinch/lumberjack%2ev2.(*Logger).millRun"))
}

const anyPort = "127.0.0.1:0"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q", err, words)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// A site is a directory, which settings call $(DIR), and the node that was last started in it.
type site struct {
	*Node
	t        *testing.T
	dir      string
	backends []auth.Backend

	mu  sync.Mutex
	log bytes.Buffer
}

func newSite(t *testing.T) *site { return &site{t: t, dir: t.TempDir()} }

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged(words string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), words)
}

func (s *site) awaitLog(words string) {
	s.t.Helper()
	eventually(s.t, "the log has "+words, func() bool { return s.logged(words) > 0 })
}

// put replaces a file at a stroke.
func (s *site) put(name, text string) {
	path := filepath.Join(s.dir, name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(s.t, os.WriteFile(path+".new", []byte(text), 0o600))
	must(s.t, os.Rename(path+".new", path))
}

func (s *site) try(lines ...string) error {
	s.t.Helper()
	if s.Node != nil {
		must(s.t, s.Close())
	}
	s.put("test.conf", "listeners.tcp.1 = "+anyPort+"\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = 0\n"+strings.Join(lines, "\n"))
	machine := config.Machine{Getenv: func(name string) string { return map[string]string{"DIR": s.dir}[name] }}
	settings, err := config.Load(machine, config.Flags{Config: filepath.Join(s.dir, "test.conf"), DataDir: filepath.Join(s.dir, "data")})
	must(s.t, err)
	n, err := Start(settings, Options{FS: vfs.OS, Logger: slog.New(slog.NewTextHandler(s, nil)), Version: "test", LoginBackends: s.backends})
	s.Node = n
	if err == nil {
		s.t.Cleanup(func() { must(s.t, n.Close()) })
	}
	return err
}

func (s *site) start(lines ...string) *site {
	s.t.Helper()
	must(s.t, s.try(lines...))
	return s
}

func (s *site) address(protocol *config.Protocol, secure bool) string {
	for _, l := range s.listeners {
		if l.protocol == protocol && secure == (l.certificates != nil) {
			return l.Addr().String()
		}
	}
	s.t.Fatalf("there is no such listener for %s", protocol)
	return ""
}

func (s *site) dial(login, vhost string, c amqp.Config) (*amqp.Connection, error) {
	scheme, secure := "amqp", c.TLSClientConfig != nil
	if secure {
		scheme = "amqps"
	}
	conn, err := amqp.DialConfig(fmt.Sprintf("%s://%s@%s/%s", scheme, login, s.address(config.AMQP, secure), vhost), c)
	if err == nil {
		s.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (s *site) get(protocol *config.Protocol, secure *tls.Config, login, path string) (*http.Response, string, error) {
	scheme := "http"
	if secure != nil {
		scheme = "https"
	}
	return get(&http.Transport{TLSClientConfig: secure}, scheme+"://"+login+s.address(protocol, secure != nil)+path)
}

func get(transport *http.Transport, url string) (*http.Response, string, error) {
	transport.DisableKeepAlives = true
	reply, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return nil, "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return reply, string(body), err
}

func TestTheBoundsOfTheSettingsAreTheNodes(t *testing.T) {
	if config.SmallestFrame != amqp091.SmallestFrame || config.LargestFrame != amqp091.LargestFrame || config.LargestMessage != broker.LargestMessage {
		t.Error("they differ")
	}
}

func TestSettingsReachClients(t *testing.T) {
	s := newSite(t).start(`cluster_name = shop
		default_vhost = orders
		default_user = ada
		default_pass = s3cret
		default_user_tags.monitoring = true
		default_permissions.configure = ^ada
		password_hashing_module = rabbit_password_hashing_sha512
		heartbeat = 7
		frame_max = 8192
		channel_max = 5
		connection_max = 1
		consumer_max_per_channel = 1
		max_message_size = 10
		consumer_timeout = 5000
		default_queue_type = quorum
		total_memory_available_override_value = 100GB
		disk_free_limit.relative = 0.0001
		log.connection.level = warning`)
	_, err := s.dial("guest:guest", "orders", amqp.Config{})
	fails(t, err, "403")
	conn, err := s.dial("ada:s3cret", "orders?heartbeat=0", amqp.Config{})
	must(t, err)
	if c := conn.Config; c.Heartbeat != 7*time.Second || c.FrameSize != 8192 || c.ChannelMax != 5 || conn.Properties["cluster_name"] != "shop" {
		t.Errorf("it was offered %+v by %v", c, conn.Properties["cluster_name"])
	}
	_, err = s.dial("ada:s3cret", "orders", amqp.Config{})
	if err == nil {
		t.Error("a second connection was let in")
	}
	channel := func() *amqp.Channel {
		ch, err := conn.Channel()
		must(t, err)
		return ch
	}
	_, err = channel().QueueDeclare("other", true, false, false, false, nil)
	fails(t, err, "ACCESS_REFUSED")
	ch := channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	_, err = ch.QueueDeclare("ada", true, false, false, false, nil)
	must(t, err)
	must(t, ch.Publish("", "ada", false, false, amqp.Publishing{Body: make([]byte, 11)}))
	fails(t, <-closed, "10")
	ch = channel()
	_, err = ch.Consume("ada", "1", false, false, false, false, nil)
	must(t, err)
	_, err = ch.Consume("ada", "2", false, false, false, false, nil)
	fails(t, err, "NOT_ALLOWED")

	user, _ := s.core.Catalog().User("ada")
	r := s.core.Alarms().Resources()
	got := fmt.Sprintln(user.Tags, user.Credential.Algorithm, s.core.Catalog().Queue("orders", "ada").Type(), s.core.Options().ConsumerTimeout,
		r.MemoryWatermark, r.DiskFreeLimit, s.logged("connection opened"), s.logged("s3cret"))
	if want := "[monitoring] sha512 quorum 5s 40000000000 10000000 0 0\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestAWatermarkOfZeroBlocksPublishers(t *testing.T) {
	if r := newSite(t).start("vm_memory_high_watermark.relative = 0", "disk_free_limit.absolute = 0").core.Alarms().Resources(); !r.MemoryAlarm || r.DiskFreeLimit > 1 {
		t.Errorf("%+v", r)
	}
}

func TestMetricsCanBePerObjectByDefault(t *testing.T) {
	s := newSite(t).start("prometheus.return_per_object_metrics = true")
	_, body, err := s.get(config.API, nil, "guest:guest@", "/metrics")
	must(t, err)
	if !strings.Contains(body, `rabbitmq_exchange_messages_published_total{exchange="amq.topic",vhost="/"} 0`) {
		t.Errorf("no exchange is listed in\n%s", body)
	}
}

func TestEachPortOfHTTPHasItsOwnAccess(t *testing.T) {
	s := newSite(t).start("prometheus.tcp.ip = 127.0.0.1", "prometheus.tcp.port = 0", "management.path_prefix = /mq", "management.hsts.policy = max-age=1")
	for _, c := range []struct {
		protocol    *config.Protocol
		login, path string
		status      int
	}{
		{config.API, "guest:guest@", "/mq/api/whoami", 200}, {config.API, "", "/mq/api/whoami", 401}, {config.API, "guest:guest@", "/api/whoami", 404},
		{config.API, "", "/mq/metrics", 401}, {config.Metrics, "", "/metrics", 200}, {config.Metrics, "guest:guest@", "/api/whoami", 404},
	} {
		reply, _, err := s.get(c.protocol, nil, c.login, c.path)
		must(t, err)
		if reply.StatusCode != c.status || c.protocol == config.API && c.status == 200 && reply.Header.Get("Strict-Transport-Security") != "max-age=1" {
			t.Errorf("%+v: %s, %v", c, reply.Status, reply.Header)
		}
	}
	data := filepath.Join(s.dir, "data")
	owner := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return config.DialSocket(ctx, data) }}
	if reply, body, err := get(owner, "http://localhost/api/whoami"); err != nil || reply.StatusCode != http.StatusOK {
		t.Errorf("the owner got %q, %v", body, err)
	}
	must(t, s.Close())
	if _, err := os.Stat(config.SocketPath(data)); err == nil {
		t.Error("the socket is still there")
	}
}

func TestARefusedStartLetsGoOfEverything(t *testing.T) {
	taken, s := newSite(t).start().address(config.AMQP, false), newSite(t)
	fails(t, s.try("prometheus.tcp.listener = "+taken), "cannot listen for metrics on "+taken)
	s.start()
}

func TestRabbitMQsDataIsLeftAlone(t *testing.T) {
	s := newSite(t)
	s.put("data/msg_stores/vhosts/x", "theirs")
	fails(t, s.try(), "holds RabbitMQ's data")
	if files, _ := os.ReadDir(filepath.Join(s.dir, "data")); len(files) != 1 {
		t.Errorf("the directory now has %v", files)
	}
}

func TestAPublicPasswordOnTheNetworkIsWarnedOf(t *testing.T) {
	const warning = "still has the default password"
	s := newSite(t).start()
	s.start("loopback_users = none")
	must(t, s.core.Catalog().Define(catalog.Definitions{Users: []catalog.User{{Name: "guest", Credential: &catalog.Credential{Password: "x", Algorithm: catalog.SHA256}}}}))
	s.start("loopback_users = none")
	if here, other := s.logged(warning), newSite(t).start("default_user = ada").logged(warning); here != 1 || other != 1 {
		t.Errorf("there were %d and %d warnings", here, other)
	}
}
