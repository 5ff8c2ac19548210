package peernet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

type nothing = struct{}

func echoes[T any](w *world, a, b *node, value T) {
	w.Helper()
	peernet.Handle(b.Mesh, "echo\xff", func(_ context.Context, _ peernet.Identity, value T) (T, error) { return value, nil })
	if got, err := peernet.Call[T](w.Context(), a.Mesh, b.identity.Node, "echo\xff", value); err != nil || !reflect.DeepEqual(got, value) {
		w.Errorf("%#v came back as %#v, %v", value, got, err)
	}
}

func TestACallCarriesItsValues(t *testing.T) {
	localAndRemote(t, func(w *world, a, b *node) {
		w.must(w.greet(a, b.identity.Node))
		echoes(w, a, b, nothing{})
		echoes(w, a, b, (*peernet.Identity)(nil))
		echoes(w, a, b, map[string][]peernet.Identity{"\xff\x00": {{Name: "\xc3"}}})
	})
}

func TestAHandlersErrorIsARefusalOrText(t *testing.T) {
	localAndRemote(t, func(w *world, a, b *node) {
		peernet.Handle(b.Mesh, "fail", func(_ context.Context, _ peernet.Identity, refuse bool) (nothing, error) {
			if refuse {
				return nothing{}, fmt.Errorf("wrapped: %w", refusal.New(refusal.Locked, "queue \xff is locked"))
			}
			return nothing{}, fmt.Errorf("a third node is %w", peernet.ErrUnreachable)
		})
		call := func(method string, request bool) error {
			_, err := peernet.Call[nothing](w.Context(), a.Mesh, b.identity.Node, method, request)
			return err
		}
		if err := call("fail", true); !reflect.DeepEqual(err, &refusal.Error{Kind: refusal.Locked, Text: "queue \xff is locked"}) {
			w.Errorf("got %#v", err)
		}
		if err := call("fail", false); !reflect.DeepEqual(err, errors.New("a third node is unreachable")) {
			w.Errorf("got %#v", err)
		}
		w.refused(call("other", true), refusal.Unsupported, `no method "other"`)
		if err := call("greet", true); !strings.Contains(fmt.Sprint(err), `"greet"`) {
			w.Errorf("a request of the wrong type gives %v", err)
		}
	})
}

func TestCallsRunTogetherOnOneLink(t *testing.T) {
	everywhere(t, func(w *world) {
		a, b := w.start(1), w.start(2)
		var arrived, callers sync.WaitGroup
		arrived.Add(100)
		peernet.Handle(b.Mesh, "meet", func(_ context.Context, _ peernet.Identity, n int) (int, error) {
			arrived.Done()
			arrived.Wait()
			return -n, nil
		})
		for n := range 100 {
			callers.Go(func() {
				if got, err := peernet.Call[int](w.Context(), a.Mesh, 2, "meet", n); got != -n || err != nil {
					w.Errorf("%d gives %d, %v", n, got, err)
				}
			})
		}
		callers.Wait()
		if b.Links() != 1 {
			w.Errorf("there are %d links", b.Links())
		}
	})
}

// hang calls a handler that waits for its context, and does something once that has begun.
func hang(ctx context.Context, a, b *node, meanwhile func()) error {
	begun, over := make(chan nothing), make(chan nothing)
	peernet.Handle(b.Mesh, "hang", func(ctx context.Context, _ peernet.Identity, _ nothing) (nothing, error) {
		defer close(over)
		close(begun)
		<-ctx.Done()
		return nothing{}, ctx.Err()
	})
	go func() {
		<-begun
		meanwhile()
	}()
	_, err := peernet.Call[nothing](ctx, a.Mesh, b.identity.Node, "hang", nothing{})
	<-over
	return err
}

func TestAHandlerStopsWhenItsCallerGivesUp(t *testing.T) {
	localAndRemote(t, func(w *world, a, b *node) {
		ctx, cancel := context.WithCancel(w.Context())
		if err := hang(ctx, a, b, cancel); !errors.Is(err, context.Canceled) || errors.Is(err, peernet.ErrUnreachable) {
			w.Error(err)
		}
		w.must(w.greet(a, b.identity.Node))
	})
}

func TestAHandlerStopsWhenItsMeshCloses(t *testing.T) {
	localAndRemote(t, func(w *world, a, b *node) {
		w.unreachable(hang(w.Context(), a, b, b.Close), peernet.ErrUnreachable)
		a.Close()
		w.unreachable(w.greet(a, b.identity.Node), net.ErrClosed)
		_, err := a.Open(w.Context(), b.identity.Node, "hold")
		w.unreachable(err, net.ErrClosed)
	})
}

func TestABrokenCallFailsAndTheNextOneRedials(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.start(1), w.start(2)
		w.unreachable(hang(w.Context(), a, b, func() { w.sim.Reset("n1", "n2") }), syscall.ECONNRESET)
		w.must(w.greet(a, 2))
		w.unreachable(hang(w.Context(), a, b, func() { w.sim.PowerOff("n2") }), os.ErrDeadlineExceeded)
		began := time.Now()
		w.unreachable(w.greet(a, 2), os.ErrDeadlineExceeded)
		if time.Since(began) != time.Second {
			w.Errorf("the dial took %v", time.Since(began))
		}
		w.sim.Host("n2")
		w.unreachable(w.greet(a, 2), syscall.ECONNREFUSED)
		w.start(2)
		w.must(w.greet(a, 2))
	})
}

func TestCloseWaitsForServicesAndHandlers(t *testing.T) {
	for id := uint64(1); id <= 2; id++ {
		for _, slower := range []string{"service", "handler"} {
			simulated(t, func(w *world) {
				a, _ := w.start(1), w.start(2)
				b := w.nodes[id]
				var over atomic.Int32
				finish := func(kind string) {
					if kind == slower {
						time.Sleep(time.Minute)
					}
					over.Add(1)
				}
				b.Serve("slow", func(l *peernet.Link) { <-l.Done(); finish("service") })
				peernet.Handle(b.Mesh, "slow", func(ctx context.Context, _ peernet.Identity, _ nothing) (nothing, error) {
					<-ctx.Done()
					finish("handler")
					return nothing{}, io.EOF
				})
				_, err := a.Open(w.Context(), id, "slow")
				w.must(err)
				go func() { _, _ = peernet.Call[nothing](w.Context(), a.Mesh, id, "slow", nothing{}) }()
				time.Sleep(time.Second)
				b.Close()
				if over.Load() != 2 {
					w.Errorf("node %d did not wait for its %s", id, slower)
				}
			})
		}
	}
}

func BenchmarkCall(b *testing.B) {
	w := &world{b, nil, map[uint64]*node{}}
	a, _ := w.start(1), w.start(2)
	for b.Loop() {
		w.must(w.greet(a, 2))
	}
}
