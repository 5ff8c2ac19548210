package peernet_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

func noise(size int) []byte {
	frame := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(frame)
	return frame
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	sizes := []int{0, 1, 16<<10 - 4, 16 << 10, 0, 256 << 10, 3 << 20}
	for i := range 500 {
		sizes = append(sizes, i*7)
	}
	localAndRemote(t, func(w *world, a, b *node) {
		near, far := w.link(a, b)
		if near.Peer() != b.identity || far.Peer() != a.identity {
			w.Errorf("the link is between %v and %v", far.Peer(), near.Peer())
		}
		for _, size := range sizes {
			frame := noise(size)
			near.Send(frame)
			far.Send(frame)
		}
		for _, size := range sizes {
			w.receives(far, noise(size))
			w.receives(near, noise(size))
		}
	})
}

func TestFlushWaitsForNobodyAndKeepsTheOrder(t *testing.T) {
	const frames = 2000 // more than the sockets hold, and nobody receives meanwhile
	frame := func(i int) []byte { return noise(1 + i*37%(30<<10)) }
	localAndRemote(t, func(w *world, a, b *node) {
		near, far := w.link(a, b)
		for i := range frames {
			if i%10 == 0 {
				near.Send(frame(i))
			} else if near.Queue(frame(i)) {
				near.Flush()
			}
		}
		for i := range frames {
			w.receives(far, frame(i))
		}
	})
}

func TestFramesThatAreSentTogetherStayTogether(t *testing.T) {
	const senders, pairs = 4, 5000
	localAndRemote(t, func(w *world, a, b *node) {
		near, far := w.link(a, b)
		for sender := range byte(senders) {
			go func() {
				for range pairs {
					near.Send([]byte{sender}, []byte{sender, sender})
				}
			}()
		}
		for range senders * pairs {
			head, err := far.Receive()
			w.must(err)
			w.receives(far, []byte{head[0], head[0]})
		}
	})
}

func TestWhatAServiceSentBeforeItReturnedArrives(t *testing.T) {
	localAndRemote(t, func(w *world, a, b *node) {
		b.Serve("brief", func(l *peernet.Link) {
			l.Send(noise(2 << 20))
			l.Close()
			l.Send([]byte("too late"))
		})
		b.Serve("mute", func(*peernet.Link) {})
		l, err := a.Open(w.Context(), b.identity.Node, "brief")
		w.must(err)
		l.Send([]byte("never read"))
		w.receives(l, noise(2<<20))
		w.ended(l, io.EOF)

		l, err = a.Open(w.Context(), b.identity.Node, "mute")
		w.must(err)
		w.ended(l, io.EOF)
		_, err = a.Open(w.Context(), b.identity.Node, "other")
		w.refused(err, refusal.Unsupported, `no service "other"`)
	})
}

func TestCloseUnblocksBothEndsAndLeavesNothing(t *testing.T) {
	for id := uint64(1); id <= 2; id++ {
		simulated(t, func(w *world) {
			a, b := w.start(1), w.start(2)
			near, far := w.link(a, w.nodes[id])
			time.AfterFunc(time.Second, near.Close)
			w.ended(near, net.ErrClosed)
			w.ended(far, io.EOF)
			near.Close()
			time.Sleep(10 * time.Millisecond)
			if a.Links()+b.Links() != 0 {
				w.Errorf("%d and %d links are left", a.Links(), b.Links())
			}
		})
	}
}

func TestAClosedLinkGivesUpOnAPeerThatTakesNothing(t *testing.T) {
	simulated(t, func(w *world) {
		a := w.start(1)
		near, far := w.link(a, w.start(2))
		for range 8 {
			near.Send(make([]byte, 1<<20))
		}
		near.Close()
		time.Sleep(2001 * time.Millisecond)
		if a.Links() != 0 || near.Queued() != 0 {
			w.Errorf("%d links hold %d bytes", a.Links(), near.Queued())
		}
		<-far.Done()
	})
}

func TestALinkWithinANodeCopiesNothing(t *testing.T) {
	simulated(t, func(w *world) {
		a := w.start(1)
		w.sim.PowerOff("n1")
		near, far := w.link(a, a)
		sent := []byte("frame")
		near.Send(sent)
		queued := near.Queued()
		if got, _ := far.Receive(); &got[0] != &sent[0] || queued != 5 || near.Queued() != 0 {
			w.Errorf("got %p for %p, with %d and then %d queued", got, sent, queued, near.Queued())
		}
	})
}

func TestASlowReceiverHoldsItsSenderBackAndKeepsItsLink(t *testing.T) {
	simulated(t, func(w *world) {
		near, far := w.link(w.start(1), w.start(2))
		frame := noise(64 << 10)
		for range 128 {
			near.Send(frame)
		}
		time.Sleep(time.Minute)
		if near.Queued() < 6<<20 {
			w.Errorf("only %d bytes of 8 MiB are queued", near.Queued())
		}
		for range 128 {
			w.receives(far, frame)
		}
		synctest.Wait()
		if near.Queued() != 0 {
			w.Errorf("%d bytes are still queued", near.Queued())
		}
	})
}

func TestWritesAreFewWhetherBusyOrIdle(t *testing.T) {
	simulated(t, func(w *world) {
		var writes atomic.Int32
		gate := make(chan struct{}, 1)
		near, far := w.link(w.start(1, tap{wrote: func([]byte) { gate <- struct{}{}; <-gate; writes.Add(1) }}.install), w.start(2))
		writes.Store(0)
		time.Sleep(time.Minute + time.Millisecond)
		if writes.Load() != 120 {
			w.Errorf("an idle minute took %d writes", writes.Load())
		}
		writes.Store(0)
		gate <- struct{}{}
		frame := noise(100)
		for range 10_000 {
			near.Send(frame)
		}
		<-gate
		for range 10_000 {
			w.receives(far, frame)
		}
		if writes.Load() > 5 {
			w.Errorf("a megabyte took %d writes", writes.Load())
		}
	})
}

func TestALinkEndsAfterTwoSilentSeconds(t *testing.T) {
	simulated(t, func(w *world) {
		near, far := w.link(w.start(1), w.start(2))
		near.Send(nil)
		w.receives(far, nil)
		w.sim.Cut("n1", "n2")
		began := time.Now()
		<-far.Done()
		if time.Since(began) != 2*time.Second {
			w.Errorf("it took %v", time.Since(began))
		}
		w.ended(far, os.ErrDeadlineExceeded)
		w.ended(near, io.ErrUnexpectedEOF)
	})
}

func TestALinkOutlivesAShortCutButNotAReset(t *testing.T) {
	simulated(t, func(w *world) {
		near, far := w.link(w.start(1), w.start(2))
		w.sim.Isolate("n1")
		near.Send([]byte("held up"))
		time.AfterFunc(1900*time.Millisecond, w.sim.Heal)
		w.receives(far, []byte("held up"))
		w.sim.Reset("n1", "n2")
		w.ended(near, syscall.ECONNRESET)
		w.ended(far, syscall.ECONNRESET)
	})
}

func TestAPausedReaderDoesNotBlameItsPeer(t *testing.T) {
	simulated(t, func(w *world) {
		var pauses atomic.Int32
		near, far := w.link(w.start(1, tap{beforeRead: func() {
			if pauses.Add(-1) >= 0 {
				time.Sleep(5 * time.Second)
			}
		}}.install), w.start(2))
		pauses.Store(2)
		time.Sleep(time.Minute)
		far.Send([]byte("still here"))
		w.receives(near, []byte("still here"))
	})
}

func TestAFrameOverTheLimitBreaksTheLinkUnread(t *testing.T) {
	simulated(t, func(w *world) {
		near, far := w.link(w.start(1), w.start(2))
		w.must(near.SendLength([]byte{0x40, 0, 0, 1}))
		if _, err := far.Receive(); !strings.Contains(fmt.Sprint(err), "1073741825 bytes is over the limit") {
			w.Error(err)
		}
	})
}

func TestLinksWithANodeThatLeavesTheTableEnd(t *testing.T) {
	everywhere(t, func(w *world) {
		a, b, c := w.start(1), w.start(2), w.start(3)
		out, _ := w.link(a, b)
		_, in := w.link(b, a)
		kept, keptFar := w.link(a, c)
		own, ownFar := w.link(a, a)
		w.must(w.greet(a, 2))
		a.SetPeers(map[uint64]string{3: c.Addr()})
		<-out.Done()
		<-in.Done()
		w.unreachable(w.greet(a, 2), peernet.ErrUnreachable)
		kept.Send(nil)
		own.Send(nil)
		w.receives(keptFar, nil)
		w.receives(ownFar, nil)
	})
}

func TestNothingIsReadableOnTheWire(t *testing.T) {
	everywhere(t, func(w *world) {
		var wire logBuffer
		record := func(p []byte) { _, _ = wire.Write(p) }
		const word = "confidential"
		a := w.start(1, tap{read: record, wrote: record}.install, func(_ *peernet.Options, i *peernet.Identity) { i.Name = word })
		near, far := w.link(a, w.start(2))
		frame := bytes.Repeat([]byte(word), 10_000)
		near.Send(frame)
		far.Send(frame)
		w.receives(near, frame)
		w.receives(far, frame)
		w.must(w.greet(a, 2))
		if seen := wire.String(); len(seen) < 2*len(frame) || strings.Contains(seen, word[:8]) || strings.Contains(seen, secret[:8]) {
			w.Errorf("the wire carried %d bytes: %.2000q", len(seen), seen)
		}
	})
}

func BenchmarkLink(b *testing.B) {
	for _, size := range []int{100, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			w := &world{b, nil, map[uint64]*node{}}
			near, far := w.link(w.start(1), w.start(2))
			frame := noise(size)
			for range 1 << 20 / size {
				near.Send(frame)
			}
			b.SetBytes(int64(size))
			for b.Loop() {
				near.Send(frame)
				if _, err := far.Receive(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
