package sockio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const heartbeat = "♥"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// overPipe runs a test in virtual time. A pipe has no buffer, so nothing is written until the client reads it.
func overPipe(t *testing.T, test func(t *testing.T, c *Conn, client net.Conn)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		c := New(ours, []byte(heartbeat))
		defer c.Close(nil, func() CloseHandshake { return CloseHandshake{} })
		test(t, c, theirs)
	})
}

// readFor returns all that comes within some time.
func readFor(client net.Conn, length time.Duration) string {
	_ = client.SetReadDeadline(time.Now().Add(length))
	got, _ := io.ReadAll(client)
	return string(got)
}

// push adds bytes that the client did not ask for.
func push(o *Output, data []byte) {
	o.Lock()
	defer o.Unlock()
	o.Extend(append(o.Reserve(len(data)), data...))
	o.Flush()
}

// It uses TCP, since only that has direct writes. The kernel's buffers fill, so some of those are partial.
func TestBytesArriveInOrderHoweverTheyWereAdded(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	defer client.Close()
	socket, err := l.Accept()
	must(t, err)
	c, source := New(socket, nil), rand.NewChaCha8([32]byte{})
	rng, out := rand.New(source), &c.Output
	var want []byte
	for i := range 4000 {
		data := make([]byte, rng.IntN(1<<rng.IntN(13+i/800)))
		_, _ = source.Read(data)
		want = append(want, data...)
		out.Lock()
		if i > 2000 && rng.IntN(4) == 0 {
			out.Attach(data)
		} else {
			out.Extend(append(out.Reserve(rng.IntN(2)*len(data)), data...))
		}
		if rng.IntN(2) == 0 {
			out.Flush()
		}
		out.Unlock()
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		c.Close(nil, func() CloseHandshake { return CloseHandshake{Timeout: time.Minute} })
	}()
	got, err := io.ReadAll(client)
	must(t, err)
	<-closed
	if !bytes.Equal(got, want) || out.BytesWritten() != uint64(len(want)) {
		t.Errorf("of %d bytes, %d came and %d were counted; equal: %v", len(want), len(got), out.BytesWritten(), bytes.Equal(got, want))
	}
}

func TestTheReadBufferGrowsWithRealBytesAndShrinksWhenIdle(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		frame := bytes.Repeat([]byte("0123456789"), 10_000)
		go func() { _, _ = client.Write(frame) }()
		for len(c.Unread) < len(frame) {
			must(t, c.Fill())
		}
		if !bytes.Equal(c.Unread, frame) || c.BytesRead() != uint64(len(frame)) {
			t.Fatalf("%d bytes are unread, and %d counted", len(c.Unread), c.BytesRead())
		}
		c.Unread = c.Unread[len(frame)-3:]
		time.AfterFunc(2*bufferIdle, func() { _, _ = client.Write([]byte("!")) })
		must(t, c.Fill())
		if string(c.Unread) != "789!" || len(c.buffer) != minBuffer {
			t.Errorf("%q is unread, in a buffer of %d", c.Unread, len(c.buffer))
		}
	})
}

func TestWhatEndsAWaitForTheClient(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		time.AfterFunc(time.Hour, c.Wake)
		if err := c.Fill(); err != nil || !c.Woken() || c.Woken() {
			t.Errorf("after Wake it returned %v, or Woken was not true once", err)
		}
		time.AfterFunc(time.Hour, func() { client.Close() })
		if err := c.Fill(); !IsHangup(err) || !errors.Is(err, io.EOF) {
			t.Errorf("after the client's close it returned %v", err)
		}
	})
	overPipe(t, func(t *testing.T, c *Conn, _ net.Conn) {
		reason := errors.New("closed by an operator")
		time.AfterFunc(time.Hour, func() { c.Interrupt(reason) })
		if err := c.Fill(); !errors.Is(err, reason) || IsHangup(err) {
			t.Errorf("after Interrupt it returned %v", err)
		}
	})
}

func TestOnlyUnreadRepliesHoldTheReaderBack(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		began := time.Now()
		time.AfterFunc(time.Minute, func() { readFor(client, time.Second) })
		push(&c.Output, make([]byte, 2*replyWindow))
		c.Output.Send(make([]byte, replyWindow))
		must(t, c.FlushReplies())
		if waited := time.Since(began); waited != 0 {
			t.Errorf("within the window it waited for %v", waited)
		}
		c.Output.Send([]byte("!"))
		must(t, c.FlushReplies())
		if waited := time.Since(began); waited != time.Minute {
			t.Errorf("past the window it waited for %v", waited)
		}
	})
}

type resumeFunc func()

func (f resumeFunc) Resume() { f() }

func TestStalledConsumersAreResumedInTurnAsRoomComes(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		out := &c.Output
		filling := func(letter string) []byte { return bytes.Repeat([]byte(letter), deliveryWindow) }
		push(out, []byte("-"))
		synctest.Wait()
		push(out, filling("-"))
		waiters := map[string]*Waiter{}
		out.Lock()
		for _, name := range []string{"a", "b", "c", "a"} {
			if waiters[name] == nil {
				waiters[name] = &Waiter{Consumer: resumeFunc(func() {
					if out.Size() > 0 {
						t.Errorf("%s was resumed with no room", name)
					}
					push(out, filling(name))
				})}
			}
			out.Stalled.Join(waiters[name])
		}
		waiters["b"].Leave()
		if !out.Full() {
			t.Error("the output is not full")
		}
		out.Unlock()
		if got := slices.Compact([]byte(readFor(client, time.Second))); string(got) != "-ac" {
			t.Errorf("the order is %q", got)
		}
	})
}

func TestAFailedWriteEndsTheConnectionAndItsDeliveries(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		client.Close()
		push(&c.Output, []byte("x"))
		synctest.Wait()
		if reason := context.Cause(c.Context()); !IsHangup(reason) || !c.Output.Full() {
			t.Errorf("the reason is %v, and Full is %v", reason, c.Output.Full())
		}
	})
}

func TestHeartbeatsFillOnlyTheGapsInTheOutput(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		c.StartHeartbeats(10 * time.Second)
		time.AfterFunc(7*time.Second, func() { push(&c.Output, []byte("a message")) })
		if got := readFor(client, 21*time.Second); got != "♥a message♥♥" {
			t.Errorf("got %q", got)
		}
	})
}

func TestSilenceCountsOnlyWhileTheReaderWaits(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		c.StartHeartbeats(10 * time.Second)
		time.Sleep(time.Hour + time.Second)
		began := time.Now()
		time.AfterFunc(15*time.Second, func() { _, _ = client.Write([]byte("x")) })
		must(t, c.Fill())
		time.AfterFunc(15*time.Second, c.Wake) // which is no sign of the client's
		must(t, c.Fill())
		c.Woken()
		if err := c.Fill(); !IsHangup(err) || time.Since(began) != 39*time.Second {
			t.Errorf("after %v it returned %v", time.Since(began), err)
		}
	})
}

func TestAProbeNoticesThatAClientWhichIsNotReadHasGone(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		defer c.Probe()()
		if got := readFor(client, 2*probeEvery+time.Second); got != "♥♥" || c.Context().Err() != nil {
			t.Errorf("got %q, and the connection's error is %v", got, c.Context().Err())
		}
		client.Close()
		time.Sleep(probeEvery)
		if !IsHangup(context.Cause(c.Context())) {
			t.Error("the client's end went unnoticed")
		}
	})
}

func TestTheEndOfAProbeStopsOnlyItsOwnHeartbeats(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		c.Probe()()
		if got := readFor(client, time.Minute); got != "" {
			t.Errorf("with no heartbeats agreed, got %q", got)
		}
		c.StartHeartbeats(time.Minute)
		c.Probe()()
		if got := readFor(client, 61*time.Second); got != "♥♥" {
			t.Errorf("with heartbeats agreed, got %q", got)
		}
	})
}

func TestTheOrderOfClosing(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		c.StartHeartbeats(2 * time.Second)
		got := make(chan string)
		go func() { got <- readFor(client, time.Hour) }()
		time.AfterFunc(10*time.Second, func() { _, _ = client.Write([]byte("ok")) })
		var reply string
		c.Close(io.EOF, func() CloseHandshake {
			time.Sleep(1500 * time.Millisecond)
			push(&c.Output, []byte(context.Cause(c.Context()).Error()))
			return CloseHandshake{Frames: []byte(", bye"), Timeout: time.Minute, AwaitReply: func() {
				must(t, c.ReadMore())
				reply = string(c.Unread)
			}}
		})
		if got := <-got; got != "♥EOF, bye" || reply != "ok" {
			t.Errorf("the client got %q, and its reply was %q", got, reply)
		}
	})
}

func TestClosingWaitsForAClientOnlyUntilTheTimeout(t *testing.T) {
	overPipe(t, func(t *testing.T, c *Conn, client net.Conn) {
		began := time.Now()
		c.Close(nil, func() CloseHandshake { return CloseHandshake{Frames: []byte("bye"), Timeout: time.Minute} })
		if _, err := client.Read(make([]byte, 1)); time.Since(began) != time.Minute || !errors.Is(err, io.EOF) {
			t.Errorf("after %v the client's read returned %v", time.Since(began), err)
		}
	})
}
