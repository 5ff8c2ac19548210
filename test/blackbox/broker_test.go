package blackbox

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// waitLimit is how long to wait for something that must happen. Only a failing test waits it out.
const waitLimit = 15 * time.Second

var (
	brokerURL = os.Getenv("USAGI_TEST_URL")
	apiURL    = os.Getenv("USAGI_TEST_HTTP_URL")
	// brokerLog is nil unless the broker runs in this process.
	brokerLog *logLines
)

// logLines keeps what a slog handler writes, which is a line a call.
type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logLines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

func brokerURI(t *testing.T) amqp.URI {
	t.Helper()
	uri, err := amqp.ParseURI(brokerURL)
	must(t, err)
	return uri
}

func dialTCP(t *testing.T) net.Conn {
	t.Helper()
	uri := brokerURI(t)
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), waitLimit)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// onlyUsagi skips the test on another broker, giving what that broker does instead.
func onlyUsagi(t *testing.T, instead string) {
	t.Helper()
	if !isUsagi(connect(t)) {
		t.Skip(instead)
	}
}

func isUsagi(c *channel) bool { return c.conn.Properties["usagi_version"] != nil }

func onlyInProcess(t *testing.T) {
	t.Helper()
	if brokerLog == nil {
		t.Skip("the log and the heap of a broker in another process are out of sight")
	}
}

func uniqueName() string { return "blackbox-" + rand.Text()[:12] }

// described is how reply texts name a queue or an exchange.
func described(t *testing.T, noun, name string) string {
	t.Helper()
	return fmt.Sprintf("%s '%s' in vhost '%s'", noun, name, brokerURI(t).Vhost)
}

// each runs a test for every named case, in parallel with each other and with other tests.
func each[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.500s, want %.500s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// eventually polls until read gives the wanted value.
func eventually[T any](t *testing.T, what string, read func() T, want T) {
	t.Helper()
	got := read()
	for end := time.Now().Add(waitLimit); !reflect.DeepEqual(got, want) && time.Now().Before(end); got = read() {
		time.Sleep(2 * time.Millisecond)
	}
	equal(t, what, got, want)
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value, ok := <-from:
		if !ok {
			t.Fatalf("the channel closed before %s came", what)
		}
		return value
	case <-time.After(waitLimit):
		t.Fatalf("waited %v for %s", waitLimit, what)
		panic("unreachable")
	}
}

// checkText compares a reply text. A wanted text that ends in "*" is a prefix.
func checkText(t *testing.T, got, want string) {
	t.Helper()
	if prefix, open := strings.CutSuffix(want, "*"); !open || !strings.HasPrefix(got, prefix) {
		equal(t, "reply text", got, want)
	}
}
