package peernet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "what the nodes share"

// A world is a network, with the nodes of a test. Host names mean nothing on loopback.
type world struct {
	testing.TB
	sim   *simnet.Net // nil for loopback
	nodes map[uint64]*node
}

type node struct {
	*peernet.Mesh
	identity peernet.Identity
	log      logBuffer
	accepted chan *peernet.Link // by the service "hold"
}

func simulated(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{t, simnet.New(1), map[uint64]*node{}}) })
}

func everywhere(t *testing.T, test func(w *world)) {
	t.Run("simulated", func(t *testing.T) { simulated(t, test) })
	t.Run("loopback", func(t *testing.T) { test(&world{t, nil, map[uint64]*node{}}) })
}

// localAndRemote has node 1 test both itself and node 2.
func localAndRemote(t *testing.T, test func(w *world, a, b *node)) {
	t.Run("own", func(t *testing.T) { simulated(t, func(w *world) { a := w.start(1); test(w, a, a) }) })
	everywhere(t, func(w *world) { test(w, w.start(1), w.start(2)) })
}

func (w *world) host(name string) (peernet.Network, string) {
	if w.sim == nil {
		return peernet.TCP, "127.0.0.1:0"
	}
	return w.sim.Host(name), name + ":0"
}

type change func(*peernet.Options, *peernet.Identity)

// start runs a node on the host "n" and its number. All nodes are told of one another.
func (w *world) start(id uint64, changes ...change) *node {
	n := &node{identity: peernet.Identity{Cluster: "ours", Node: id, Name: fmt.Sprint("n", id)}, accepted: make(chan *peernet.Link, 8)}
	options := peernet.Options{Secret: []byte(secret), Logger: slog.New(slog.NewTextHandler(&n.log, nil))}
	options.Network, options.Address = w.host(n.identity.Name)
	for _, change := range changes {
		change(&options, &n.identity)
	}
	var err error
	n.Mesh, err = peernet.Listen(options)
	w.must(err)
	w.Cleanup(n.Close)
	n.SetIdentity(n.identity)
	n.Serve("hold", func(l *peernet.Link) {
		n.accepted <- l
		<-l.Done()
		<-w.Context().Done()
	})
	greet := func(_ context.Context, from peernet.Identity, word string) (string, error) {
		return word + " " + from.Name, nil
	}
	peernet.Handle(n.Mesh, "greet", greet)
	peernet.HandleJoin(n.Mesh, "join", greet)
	n.Start()
	w.nodes[id] = n
	peers := map[uint64]string{}
	for id, n := range w.nodes {
		peers[id] = n.Addr()
	}
	for _, n := range w.nodes {
		n.SetPeers(peers)
	}
	return n
}

func (w *world) link(a, b *node) (near, far *peernet.Link) {
	w.Helper()
	near, err := a.Open(w.Context(), b.identity.Node, "hold")
	w.must(err)
	return near, <-b.accepted
}

func (w *world) greet(from *node, to uint64) error {
	w.Helper()
	response, err := peernet.Call[string](w.Context(), from.Mesh, to, "greet", "hello")
	if err == nil && response != "hello "+from.identity.Name {
		w.Fatalf("the answer is %q", response)
	}
	return err
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) receives(l *peernet.Link, want []byte) {
	w.Helper()
	if got, err := l.Receive(); err != nil || !bytes.Equal(got, want) {
		w.Fatalf("received %d bytes (%.20q) and %v, want %d (%.20q)", len(got), got, err, len(want), want)
	}
}

func (w *world) ended(l *peernet.Link, cause error) {
	w.Helper()
	_, err := l.Receive()
	w.unreachable(err, cause)
	<-l.Done()
}

func (w *world) unreachable(err, cause error) {
	w.Helper()
	if !errors.Is(err, peernet.ErrUnreachable) || !errors.Is(err, cause) {
		w.Fatalf("got %v, want unreachable for %v", err, cause)
	}
}

func (w *world) refused(err error, kind refusal.Kind, words string) {
	w.Helper()
	if !refusal.Is(err, kind) || errors.Is(err, peernet.ErrUnreachable) || !strings.Contains(err.Error(), words) {
		w.Fatalf("got %v, want a refusal of kind %d with %q", err, kind, words)
	}
}

// logged waits for words in a node's log.
func (w *world) logged(n *node, words string) {
	w.Helper()
	for limit := time.Now().Add(10 * time.Second); !strings.Contains(n.log.String(), words); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			w.Fatalf("%q is not in the log: %s", words, &n.log)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *logBuffer) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *logBuffer) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// A tap hears of the reads and writes of the connections that a node dials.
type tap struct {
	peernet.Network
	beforeRead  func()
	read, wrote func([]byte)
}

func (t tap) install(o *peernet.Options, _ *peernet.Identity) {
	t.Network = o.Network
	o.Network = t
}

func (t tap) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := t.Network.Dial(ctx, address)
	return tapped{conn, t}, err
}

type tapped struct {
	net.Conn
	tap tap
}

func (c tapped) Read(p []byte) (int, error) {
	if c.tap.beforeRead != nil {
		c.tap.beforeRead()
	}
	n, err := c.Conn.Read(p)
	if c.tap.read != nil {
		c.tap.read(p[:n])
	}
	return n, err
}

func (c tapped) Write(p []byte) (int, error) {
	if c.tap.wrote != nil {
		c.tap.wrote(p)
	}
	return c.Conn.Write(p)
}
