package peernet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func FuzzGreeting(f *testing.F) {
	var sent bytes.Buffer
	if err := writeGreeting(&sent, hello{From: Identity{"c", 1, "n"}, Expects: 2, Service: "relay"}); err != nil {
		f.Fatal(err)
	}
	f.Add(sent.Bytes())
	f.Fuzz(func(t *testing.T, sent []byte) {
		_, _ = readGreeting[helloReply](bytes.NewReader(sent))
		h, err := readGreeting[hello](bytes.NewReader(sent))
		var again bytes.Buffer
		if err != nil || writeGreeting(&again, h) != nil {
			return
		}
		if same, err := readGreeting[hello](&again); same != h {
			t.Fatalf("%+v comes back as %+v, %v", h, same, err)
		}
		if h.check(Identity{"c", 2, "m"}) == nil && h.Purpose != forJoining && (h.From.Cluster != "c" || h.Expects != 2) {
			t.Fatalf("%+v is let in", h)
		}
	})
}

// frugally fails if work on an input allocates out of proportion to that.
func frugally(t *testing.T, input []byte, work func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > uint64(2*maxPrealloc+100*len(input)) {
		t.Fatalf("%d bytes made it allocate %d", len(input), taken)
	}
}

func appendFrame(sent, frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(sent, uint32(len(frame))), frame...)
}

func receiveAll(in io.Reader) (frames [][]byte, end error) {
	link := newLink(nil, Identity{})
	go func() { link.end(readFrames(in, link)) }()
	for {
		frame, err := link.Receive()
		if err != nil {
			return frames, err
		}
		frames = append(frames, frame)
	}
}

func FuzzFraming(f *testing.F) {
	ping, goodbye := binary.BigEndian.AppendUint32(nil, markPing), binary.BigEndian.AppendUint32(nil, markGoodbye)
	f.Add(slices.Concat(appendFrame(ping, []byte("first")), appendFrame(nil, nil), ping, goodbye, appendFrame(nil, []byte("late"))))
	f.Add(binary.BigEndian.AppendUint32(nil, MaxFrame))
	f.Add(binary.BigEndian.AppendUint32(nil, MaxFrame+1))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var frames [][]byte
		var end error
		frugally(t, sent, func() { frames, end = receiveAll(iotest.HalfReader(bytes.NewReader(sent))) })

		// Written again, the frames are what was sent, but for its pings and its end.
		rest := sent
		skipPings := func() {
			for bytes.HasPrefix(rest, ping) {
				rest = rest[len(ping):]
			}
		}
		for _, frame := range frames {
			skipPings()
			var found bool
			rest, found = bytes.CutPrefix(rest, appendFrame(nil, frame))
			if !found {
				t.Fatalf("%q is received where %q was sent", frame, rest)
			}
		}
		skipPings()
		if len(rest) >= 4 && uint64(binary.BigEndian.Uint32(rest)) <= uint64(len(rest)-4) {
			t.Fatalf("a whole frame is left in %q: %v", rest, end)
		}
		if errors.Is(end, io.EOF) != bytes.HasPrefix(rest, goodbye) {
			t.Fatalf("%q ends the link with %v", rest, end)
		}
	})
}

func TestAFrameThatIsReadInTwoStepsIsWholeOrNotAtAll(t *testing.T) {
	frame := make([]byte, maxPrealloc+2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(frame)
	sent := appendFrame(nil, frame)
	for lacking, want := range [][][]byte{{frame}, nil, nil} {
		if got, end := receiveAll(bytes.NewReader(sent[:len(sent)-lacking])); !slices.EqualFunc(got, want, bytes.Equal) || !errors.Is(end, io.ErrUnexpectedEOF) {
			t.Errorf("with %d bytes lacking, %d frames came, and %v", lacking, len(got), end)
		}
	}
}

func FuzzReply(f *testing.F) {
	response, _ := encode(callHeader(kindResponse, 1), Identity{"c", 1, "n"})
	refused, _ := encode(callHeader(kindFailure, 1), failure{refusal.Locked, "locked"})
	f.Add(response)
	f.Add(refused)
	f.Add(callHeader(kindResponse, 2))
	f.Fuzz(func(t *testing.T, frame []byte) {
		l, waiter := newCallLink(), make(chan reply, 1)
		l.link, l.waiting[1] = newLink(nil, Identity{}), waiter
		l.link.deliver(frame)
		l.link.end(io.EOF)
		if end := l.dispatchReplies(); !errors.Is(end, ErrUnreachable) || errors.Is(end, errMalformed) != (len(frame) < callHeaderSize) {
			t.Fatalf("the line ends with %v", end)
		}
		if ours := len(frame) >= callHeaderSize && binary.BigEndian.Uint64(frame[1:]) == 1; ours != (len(waiter) == 1) {
			t.Fatalf("call 1 has %d replies", len(waiter))
		} else if !ours {
			return
		}

		var encoded []byte
		var failed error
		frugally(t, frame, func() {
			encoded, failed = (<-waiter).result()
			if failed == nil {
				_, _ = decode[Identity](encoded)
			}
		})
		if (failed == nil) != (frame[0] == kindResponse) || errors.Is(failed, ErrUnreachable) {
			t.Fatalf("a reply of kind %d gives %v", frame[0], failed)
		}
		if failed == nil {
			return
		}
		passedOn, _ := encode(nil, failureOf(failed))
		if _, same := (reply{kindFailure, passedOn}).result(); same == nil || failureOf(same) != failureOf(failed) {
			t.Fatalf("%#v is passed on as %#v", failed, same)
		}
	})
}

// A joiner's link, on which no member's method may be reached.
func FuzzRequest(f *testing.F) {
	for _, name := range []string{"join", "members"} {
		request, _ := encode(append(append(callHeader(kindRequest, 7), byte(len(name))), name...), Identity{"c", 1, "n"})
		f.Add(request)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m := &Mesh{handlers: map[method]handler{}}
		var asked *Identity
		HandleJoin(m, "join", func(_ context.Context, _, request Identity) (Identity, error) {
			asked = &request
			return request, nil
		})
		Handle(m, "members", func(context.Context, Identity, Identity) (bool, error) {
			t.Error("a joiner has called a member's method")
			return true, nil
		})
		link, caller := newLink(m, Identity{}), newLink(m, Identity{})
		link.otherEnd = caller
		link.deliver(frame, nil) // the second is malformed, and ends the serving
		frugally(t, frame, func() {
			m.serveCalls(link, forJoining)
			m.running.Wait()
		})
		caller.end(io.EOF)
		kind, call, encoded, err := receiveCall(caller)
		if err == nil && (frame[0] != kindRequest || call != binary.BigEndian.Uint64(frame[1:])) || (kind == kindResponse) != (asked != nil) {
			t.Fatalf("call %d has a reply of kind %d, and the handler was given %v", call, kind, asked)
		}
		if echo, err := decode[Identity](encoded); asked != nil && echo != *asked {
			t.Fatalf("%v comes back as %v, %v", asked, echo, err)
		}
	})
}
