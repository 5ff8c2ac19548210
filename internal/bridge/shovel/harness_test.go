package shovel_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, for a lease or a back-off, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// A site is a lone node, which can be started again.
type site struct {
	*testing.T
	*node.Node
	settings  config.Config
	amqp, api string

	mu  sync.Mutex
	log bytes.Buffer
}

func start(t *testing.T) *site {
	s := &site{T: t, settings: config.Config{
		DataDir: t.TempDir(), Hashing: "sha256", DiskFreeLimit: &config.Amount{Bytes: 1},
		Listeners: []config.Listener{{Protocol: config.AMQP, Addr: "127.0.0.1:0"}, {Protocol: config.API, Addr: "127.0.0.1:0"}, {Protocol: config.Kafka, Addr: "127.0.0.1:0"}},
	}}
	s.restart()
	return s
}

func (s *site) restart() {
	if s.Node != nil {
		must(s.T, s.Close())
	}
	n, err := node.Start(s.settings, node.Options{FS: vfs.OS, Logger: slog.New(slog.NewTextHandler(s, nil))})
	must(s.T, err)
	s.Cleanup(func() { must(s.T, n.Close()) })
	forAMQP, _ := n.Addr(config.AMQP)
	forHTTP, _ := n.Addr(config.API)
	s.Node, s.amqp, s.api = n, forAMQP.String(), forHTTP.String()
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *site) uri() string { return "amqp://guest:guest@" + s.amqp }

// request takes "METHOD PATH BODY", for a user whose password is their name.
func (s *site) request(user, line string) (status int, text string) {
	s.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], "http://"+user+":"+user+"@"+s.api+"/"+parts[1], strings.NewReader(parts[2]))
	must(s.T, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(s.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(s.T, err)
	return response.StatusCode, string(body)
}

func (s *site) as(user string, lines ...string) (text string) {
	s.Helper()
	for _, line := range lines {
		var status int
		status, text = s.request(user, line)
		if status/100 != 2 {
			s.Fatalf("%s: %d %s", line, status, text)
		}
	}
	return text
}

func (s *site) do(lines ...string) string {
	s.Helper()
	return s.as("guest", lines...)
}

func (s *site) refuses(user, line string, status int, words string) {
	s.Helper()
	if got, text := s.request(user, line); got != status || !strings.Contains(text, words) {
		s.Errorf("%s, as %s: got %d %s; want %d %s", line, user, got, text, status, words)
	}
}

func (s *site) addUser(name, tags, pattern string) {
	s.do(fmt.Sprintf(`PUT api/users/%s {"password":%[1]q,"tags":%q}`, name, tags),
		fmt.Sprintf(`PUT api/permissions/%%2F/%s {"configure":%q,"write":%[2]q,"read":%[2]q}`, name, pattern))
}

// shovel is the request that defines "s", from the local queue "in" unless later fields say otherwise.
func shovel(fields string, args ...any) string {
	return `PUT api/parameters/shovel/%2F/s {"value":{"src-uri":"amqp://","src-queue":"in","dest-uri":"amqp://","reconnect-delay":0.01,` +
		fmt.Sprintf(fields, args...) + "}}"
}

const restart = "DELETE api/shovels/vhost/%2F/s/restart"

// shows waits until the status of "s" has all of some texts.
func (s *site) shows(parts ...string) {
	s.Helper()
	var text string
	defer func() {
		if s.Failed() {
			s.Log(text)
		}
	}()
	eventually(s.T, fmt.Sprint("the status has ", parts), func() bool {
		text = s.do("GET api/shovels")
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

const running = `"blocked_status":"running"`

func (s *site) awaitLength(queue string, want int) {
	s.Helper()
	eventually(s.T, fmt.Sprintf("%s has %d", queue, want), func() bool {
		var q struct{ Messages *int }
		_, text := s.request("guest", "GET api/queues/%2F/"+queue)
		return json.Unmarshal([]byte(text), &q) == nil && q.Messages != nil && *q.Messages == want
	})
}

// A client has one channel, with confirms.
type client struct {
	*amqp.Channel
	t *testing.T
}

func dial(t *testing.T, uri string) client {
	conn, err := amqp.Dial(uri)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return client{ch, t}
}

func (s *site) client() client { return dial(s.T, s.uri()) }

func (c client) declare(name string, arguments amqp.Table) client {
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	must(c.t, err)
	return c
}

func (c client) send(exchange, key string, messages ...amqp.Publishing) {
	var last *amqp.DeferredConfirmation
	for _, m := range messages {
		var err error
		last, err = c.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(c.t, err)
	}
	if !last.Wait() {
		c.t.Fatal("a publish was nacked")
	}
}

func numbered(from, to int) (messages []amqp.Publishing) {
	for n := from; n < to; n++ {
		messages = append(messages, amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(n)})
	}
	return messages
}

func (c client) next(queue string) (d amqp.Delivery) {
	c.t.Helper()
	eventually(c.t, "a message is in "+queue, func() (ok bool) {
		var err error
		d, ok, err = c.Get(queue, true)
		must(c.t, err)
		return ok
	})
	return d
}

// receive wants the numbers in "out" with no gap, and says how many came again.
func (c client) receive(from, to int) (repeats int) {
	c.t.Helper()
	for want := from; want < to; {
		switch got, _ := strconv.Atoi(c.next("out").MessageId); {
		case got > want:
			c.t.Fatalf("%d came before %d", got, want)
		case got < want:
			repeats++
		default:
			want++
		}
	}
	return repeats
}

func (c client) receiveOnce(from, to int) {
	c.t.Helper()
	if repeats := c.receive(from, to); repeats > 0 {
		c.t.Errorf("%d came twice", repeats)
	}
}

// flakyProxy returns a URI for a site whose connections each break after so many bytes have passed one way.
func flakyProxy(to *site, bytes int64) string {
	return proxy(to, func(to io.Writer, from io.Reader) { _, _ = io.CopyN(to, from, bytes) })
}

// proxy returns a URI for a site whose connections pass through a function, each way, and end with that.
func proxy(to *site, pass func(io.Writer, io.Reader)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(to.T, err)
	to.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to.amqp)
			if err != nil {
				near.Close()
				continue
			}
			for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
				go func() {
					pass(way[0], way[1])
					_ = way[0].(*net.TCPConn).CloseWrite()
					_, _ = io.Copy(io.Discard, way[1])
					time.AfterFunc(time.Second, func() { way[1].Close() })
				}()
			}
		}
	}()
	return "amqp://guest:guest@" + listener.Addr().String()
}
