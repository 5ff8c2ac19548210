package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

const (
	nodeName   = "rabbit@test"
	everything = `{"configure":".*","write":".*","read":".*"}`
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a running broker, as one user reaches it. Every user's password is their name.
type site struct {
	testing.TB
	broker        *broker.Broker
	server        *Server
	client        *http.Client
	log           *logbook
	address, amqp string
	user          string
	header        http.Header
}

type logbook struct {
	sync.Mutex
	bytes.Buffer
}

func (l *logbook) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Buffer.Write(line)
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func start(t testing.TB, adjust ...func(*broker.Options, *Options)) site {
	log, forAMQP, forHTTP := new(logbook), listen(t), listen(t)
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	core := broker.Options{
		FS: crashfs.New(), DataDir: "/data", Logger: logger, Name: nodeName, Hashing: catalog.SHA256,
		MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1, Sizes: broker.Sizes{Segment: 256 << 10, Reserve: 32 << 10},
	}
	options := Options{Logger: logger, Version: "1.2.3", Listeners: []Listener{{Protocol: config.AMQP, Addr: forAMQP.Addr()}, {Protocol: config.API, Addr: forHTTP.Addr()}}}
	for _, change := range adjust {
		change(&core, &options)
	}
	b, err := broker.Open(core)
	must(t, err)
	amqpServer := amqp091.NewServer(b, amqp091.DefaultOptions(logger, options.Version))
	options.Tunnel = amqpServer.Adopt
	s := site{
		TB: t, broker: b, server: NewServer(b, options), client: &http.Client{Transport: new(http.Transport)}, log: log,
		address: forHTTP.Addr().String(), amqp: forAMQP.Addr().String(), user: "guest",
	}
	amqpServer.Serve(forAMQP)
	s.server.Serve(forHTTP)
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		must(t, s.server.Close())
		must(t, amqpServer.Close())
		must(t, b.Close())
	})
	return s
}

func (s site) as(user string) site {
	s.user = user
	return s
}

func (s site) with(namesAndValues ...string) site {
	s.header = http.Header{}
	for i := 0; i < len(namesAndValues); i += 2 {
		s.header.Set(namesAndValues[i], namesAndValues[i+1])
	}
	return s
}

// addUser grants the user every permission in some vhosts.
func (s site) addUser(name, tags string, vhosts ...string) site {
	s.Helper()
	s.call(`PUT users/` + name + ` {"password":"` + name + `","tags":"` + tags + `"}`).is(201)
	for _, vhost := range vhosts {
		s.call("PUT permissions/" + vhost + "/" + name + " " + everything).is(201)
	}
	return s.as(name)
}

func (s site) dial(vhost string) (*amqp.Connection, *amqp.Channel) {
	s.Helper()
	conn, err := amqp.DialConfig("amqp://"+s.user+":"+s.user+"@"+s.amqp, amqp.Config{Vhost: vhost, Properties: amqp.Table{"connection_name": "of " + s.user}})
	must(s, err)
	s.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(s, err)
	return conn, ch
}

func nameOf(conn *amqp.Connection) string {
	return url.PathEscape(conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String())
}

type reply struct {
	testing.TB
	*http.Response
	to, text string
}

// call takes "METHOD PATH BODY". The path is under /api/ unless it begins with a slash, and is sent
// as it is.
func (s site) call(line string) reply {
	s.Helper()
	method, rest, _ := strings.Cut(line, " ")
	target, body, _ := strings.Cut(rest, " ")
	if target[0] != '/' {
		target = "/api/" + target
	}
	r, err := http.NewRequest(method, "http://"+s.address, strings.NewReader(body))
	must(s, err)
	r.URL.Opaque, r.URL.RawQuery, _ = strings.Cut(target, "?")
	if s.header != nil {
		r.Header = s.header.Clone()
	}
	if s.user != "" {
		r.SetBasicAuth(s.user, s.user)
	}
	response, err := s.client.Do(r)
	must(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s, err)
	return reply{s.TB, response, line[:min(len(line), 200)] + " as '" + s.user + "'", string(text)}
}

// prepare makes calls that must succeed.
func (s site) prepare(lines ...string) {
	s.Helper()
	for _, line := range lines {
		if a := s.call(line); a.StatusCode/100 != 2 {
			s.Fatalf("%s: got %d %s", a.to, a.StatusCode, a.text)
		}
	}
}

func (s site) publish(queue string, payloads ...string) {
	s.Helper()
	for _, payload := range payloads {
		s.call(`POST exchanges/%2F/amq.default/publish {"routing_key":"` + queue + `","properties":{},"payload_encoding":"string","payload":"` + payload + `"}`).has(`{"routed":true}`)
	}
}

func (a reply) is(status int) reply {
	a.Helper()
	if a.StatusCode != status {
		a.Errorf("%s: got %d %s, want %d", a.to, a.StatusCode, a.text, status)
	}
	return a
}

func (a reply) says(part string) reply {
	a.Helper()
	if !strings.Contains(a.text, part) {
		a.Errorf("%s: got %d %s, want it to say %s", a.to, a.StatusCode, a.text, part)
	}
	return a
}

// has wants some JSON, in whose objects the reply may have more members.
func (a reply) has(wanted string) reply {
	a.Helper()
	if !covers(parse(a, a.text), parse(a, wanted)) {
		a.Errorf("%s: got %d %s, want %s", a.to, a.StatusCode, a.text, wanted)
	}
	return a
}

func (a reply) equals(wanted string) {
	a.Helper()
	if !reflect.DeepEqual(parse(a, a.text), parse(a, wanted)) {
		a.Errorf("%s: got %d %s, want exactly %s", a.to, a.StatusCode, a.text, wanted)
	}
}

// lists wants a list, or a page, of things with these names.
func (a reply) lists(names ...string) {
	a.Helper()
	items := make([]object, len(names))
	for i, name := range names {
		items[i] = object{"name": name}
	}
	wanted, err := json.Marshal(items)
	must(a, err)
	if strings.HasPrefix(a.text, "{") {
		wanted = fmt.Appendf(nil, `{"items":%s}`, wanted)
	}
	a.has(string(wanted))
}

func parse(t testing.TB, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

func covers(got, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		members, fits := got.(map[string]any)
		for name, value := range wanted {
			member, found := members[name]
			fits = fits && found && covers(member, value)
		}
		return fits
	case []any:
		items, fits := got.([]any)
		fits = fits && len(items) == len(wanted)
		for i := 0; fits && i < len(items); i++ {
			fits = covers(items[i], wanted[i])
		}
		return fits
	}
	return got == wanted
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(20 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}
