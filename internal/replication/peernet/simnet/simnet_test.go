package simnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func connect(t *testing.T, n *Net, from, to string) (near, far net.Conn) {
	t.Helper()
	l, err := n.Host(to).Listen(to + ":0")
	must(t, err)
	defer l.Close()
	near, err = n.Host(from).Dial(t.Context(), l.Addr().String())
	must(t, err)
	far, err = l.Accept()
	must(t, err)
	return near, far
}

func bubble(t *testing.T, test func(t *testing.T, n *Net, a, b net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New(1)
		a, b := connect(t, n, "a", "b")
		test(t, n, a, b)
	})
}

func say(t *testing.T, c net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(c, text)
	must(t, err)
}

// hears wants exactly this text, and then this error or a second's silence.
func hears(t *testing.T, c net.Conn, want string, then error) {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(time.Second)))
	got, err := io.ReadAll(c)
	if string(got) != want {
		t.Fatalf("heard %q, want %q", got, want)
	}
	is(t, err, then)
}

var silence = os.ErrDeadlineExceeded

func dialBriefly(t *testing.T, n *Net, from, address string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := n.Host(from).Dial(ctx, address)
	return err
}

func TestBytesArriveInOrderAndThenTheEnd(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		sent := make([]byte, 5*window)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			for part := range slices.Chunk(sent, 7001) {
				_, _ = a.Write(part)
			}
			a.Close()
		}()
		got, err := io.ReadAll(b)
		if err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("got %d bytes and %v", len(got), err)
		}
		b.Close()
		if len(n.conns) != 0 {
			t.Errorf("%d ends are still held", len(n.conns))
		}
	})
}

func TestAWriterWaitsForItsReader(t *testing.T) {
	bubble(t, func(t *testing.T, _ *Net, a, _ net.Conn) {
		must(t, a.SetDeadline(time.Now().Add(time.Second)))
		written, err := a.Write(make([]byte, 2*window))
		is(t, err, os.ErrDeadlineExceeded)
		if written != window {
			t.Errorf("wrote %d", written)
		}
	})
}

func TestWritingToAClosedEndResets(t *testing.T) {
	bubble(t, func(t *testing.T, _ *Net, a, b net.Conn) {
		b.Close()
		hears(t, b, "", net.ErrClosed)
		_, err := a.Write(make([]byte, 2*window))
		is(t, err, syscall.ECONNRESET)
	})
}

func TestACutStallsOneDirectionUntilItHeals(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		say(t, a, "in flight, ")
		n.Cut("a", "b")
		say(t, a, "later")
		say(t, b, "back")
		hears(t, a, "back", silence)
		a.Close()
		hears(t, b, "", silence)
		is(t, dialBriefly(t, n, "a", "b:1"), context.DeadlineExceeded)
		is(t, dialBriefly(t, n, "b", "a:1"), context.DeadlineExceeded)
		time.AfterFunc(time.Second/2, n.Heal)
		is(t, dialBriefly(t, n, "a", "b:1"), syscall.ECONNREFUSED)
		hears(t, b, "in flight, later", nil)
	})
}

func TestAnIsolatedHostReachesOnlyItself(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		n.Isolate("a")
		say(t, a, "out")
		say(t, b, "in")
		hears(t, a, "", silence)
		hears(t, b, "", silence)
		is(t, dialBriefly(t, n, "new", "a:1"), context.DeadlineExceeded)
		is(t, dialBriefly(t, n, "a", "a:1"), syscall.ECONNREFUSED)
		n.Heal()
		hears(t, a, "in", silence)
		hears(t, b, "out", silence)
	})
}

func TestAResetBreaksOnlyThatPairsConnections(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		toC, c := connect(t, n, "a", "c")
		say(t, a, "lost")
		say(t, toC, "kept")
		n.Reset("b", "a")
		hears(t, a, "", syscall.ECONNRESET)
		hears(t, b, "", syscall.ECONNRESET)
		hears(t, c, "kept", silence)
	})
}

func TestAHostThatLosesPowerIsSilentUntilItBoots(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		old := n.Host("b")
		l, err := old.Listen("b:1")
		must(t, err)
		say(t, b, "lost")
		n.PowerOff("b")
		_, err = l.Accept()
		is(t, err, net.ErrClosed)
		hears(t, b, "", syscall.ENETDOWN)
		b.Close()
		say(t, a, "anybody?")
		hears(t, a, "", silence)
		is(t, dialBriefly(t, n, "a", "b:1"), context.DeadlineExceeded)

		fresh := n.Host("b")
		hears(t, a, "", syscall.ECONNRESET)
		is(t, dialBriefly(t, n, "a", "b:1"), syscall.ECONNREFUSED)
		_, err = fresh.Listen("b:1")
		must(t, err)
		l.Close()
		must(t, dialBriefly(t, n, "a", "b:1"))
		_, err = old.Listen("b:2")
		is(t, err, syscall.ENETDOWN)
		_, err = old.Dial(t.Context(), "a:1")
		is(t, err, syscall.ENETDOWN)
	})
}

func TestAPortHasOneListenerWhoseCloseResetsTheUnaccepted(t *testing.T) {
	bubble(t, func(t *testing.T, n *Net, _, _ net.Conn) {
		l, err := n.Host("b").Listen(":1")
		must(t, err)
		_, err = n.Host("b").Listen("b:1")
		is(t, err, syscall.EADDRINUSE)
		_, err = n.Host("b").Listen("a:2")
		is(t, err, syscall.EADDRNOTAVAIL)
		c, err := n.Host("a").Dial(t.Context(), "b:1")
		must(t, err)
		l.Close()
		hears(t, c, "", syscall.ECONNRESET)
	})
}

func TestDelaysFollowFromTheSeed(t *testing.T) {
	took := func(seed uint64) (d time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			a, b := connect(t, New(seed), "a", "b")
			say(t, a, "x")
			a.Close()
			hears(t, b, "x", nil)
			d = time.Since(began)
		})
		return d
	}
	if first, again, other := took(1), took(1), took(2); first != again || first == other || first > 3*maxDelay {
		t.Errorf("seed 1 took %v and %v, and seed 2 %v", first, again, other)
	}
}
