package bench

import (
	"bytes"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const frameMax = 128 << 10

// A script is a broker that sends fixed bytes, so many to a read, and then stalls.
type script struct {
	net.Conn
	bytes.Reader
	perRead int
	heard   []byte
}

func newScript(frames []byte, perRead int) *script {
	s := &script{perRead: perRead}
	s.Reset(frames)
	return s
}

// connect logs in to the script, which then goes on with its frames.
func (s *script) connect(t testing.TB, bufferSize int) *amqpclient.Conn {
	frames := s.Reader
	greeting := (&amqpwire.ConnectionStart{Mechanisms: "PLAIN"}).Append(nil, 0)
	s.Reset((&amqpwire.ConnectionOpenOk{}).Append((&amqpwire.ConnectionTune{}).Append(greeting, 0), 0))
	c, err := amqpclient.Open(t.Context(), s, amqpclient.Options{Mechanisms: []string{"PLAIN"}, ReadBuffer: bufferSize, WriteTimeout: stallTimeout})
	if err != nil {
		t.Fatal(err)
	}
	s.Reader, s.heard = frames, nil
	return c
}

func (s *script) Read(b []byte) (int, error) {
	if s.Len() == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	return s.Reader.Read(b[:min(len(b), s.perRead)])
}

func (s *script) Write(b []byte) (int, error) {
	s.heard = append(s.heard, b...)
	return len(b), nil
}

func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }
func (*script) Close() error                     { return nil }

func body(size, producer int, sequence uint64) []byte {
	b := newBodies(size)
	return b.append(nil, producer, sequence)
}

func deliveries(frameSize int, bodies ...[]byte) (frames []byte) {
	for i, b := range bodies {
		frames = (&amqpwire.BasicDeliver{ConsumerTag: consumerTag, DeliveryTag: uint64(i + 1)}).Append(frames, 1)
		frames = amqpwire.AppendContentHeader(frames, 1, len(b), []byte{0, 0})
		frames = amqpwire.AppendBody(frames, 1, b, frameSize)
	}
	return frames
}

func inOrder(size, count int) (bodies [][]byte) {
	for i := range count {
		bodies = append(bodies, body(size, 0, uint64(i)))
	}
	return bodies
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if part == "" && err != nil || part != "" && (err == nil || !strings.Contains(err.Error(), part)) {
		t.Errorf("got error %v, want %q", err, part)
	}
}

func TestDrainAcceptsOnlyWhatWasSent(t *testing.T) {
	const size = 128
	m := inOrder(size, 3)
	of := func(bodies ...[]byte) []byte { return deliveries(frameMax, bodies...) }
	holding := func(count uint32) []byte { return (&amqpwire.QueueDeclareOk{MessageCount: count}).Append(nil, 1) }
	for name, c := range map[string]struct {
		draining, closing []byte
		want              string
	}{
		"sound":            {of(m...), holding(0), ""},
		"split bodies":     {deliveries(50, m...), holding(0), ""},
		"lost":             {of(m[0], m[2]), nil, "message 1 of producer 0 was lost or reordered: 2 came"},
		"last one lost":    {of(m[0], m[1]), nil, "message 2 of producer 0 was lost or is held back"},
		"reordered":        {of(m[1], m[0], m[2]), nil, "message 0 of producer 0 was lost or reordered: 1 came"},
		"repeated":         {of(m[0], m[1], m[1], m[2]), nil, "message 1 of producer 0 was repeated"},
		"last one twice":   {of(m...), append(holding(0), of(m[2])...), "message 2 of producer 0 was repeated"},
		"copy left behind": {of(m...), holding(1), "holds 1 more"},
		"cut short":        {of(m[0], m[1][:100]), nil, "altered: it has 100 bytes"},
		"emptied":          {of(m[0], nil), nil, "altered: it has 0 bytes"},
		"spliced":          {of(slices.Concat(m[0][:64], m[1][64:])), nil, "altered"},
		"cancelled":        {(&amqpwire.BasicCancel{}).Append(nil, 1), nil, "basic.cancel out of turn"},
		"closed":           {(&amqpwire.ConnectionClose{ReplyCode: 320, ReplyText: "bye\x1b"}).Append(nil, 0), nil, `320 "bye\x1b"`},
	} {
		t.Run(name, func(t *testing.T) {
			for _, perRead := range []int{1, 100, largeBuffer} {
				broker := newScript(c.draining, perRead)
				check, sent := newChecker(directTopology(durableQueue, 1), size, 1), []uint64{3}
				r := newConsumer(broker.connect(t, 16), check, 0, 1)
				err := r.drain(sent)
				if err == nil {
					// Each reply follows its request, so none may share a read with the one before.
					broker.Reset((&amqpwire.ConnectionCloseOk{}).Append(c.closing, 0))
					broker.perRead = 1
					err = r.close()
				}
				wantError(t, err, c.want)
			}
		})
	}
}

func TestAnyFlippedBitIsCaught(t *testing.T) {
	for _, size := range []int{16, 1024} {
		check := newChecker(directTopology(transientQueue, 1), size, 2)
		for bit := range 8 * size {
			b := body(size, 0, 0)
			b[bit/8] ^= 1 << (bit % 8)
			if check.check(0, b) == nil {
				t.Fatalf("a body of %d bytes passed with bit %d flipped", size, bit)
			}
		}
	}
}

func TestEachProducerHasItsOwnOrder(t *testing.T) {
	check := newChecker(directTopology(quorumQueue, 1), 16, 2)
	for _, m := range [][2]int{{1, 0}, {0, 0}, {1, 1}, {1, 2}} {
		wantError(t, check.check(0, body(16, m[0], uint64(m[1]))), "")
	}
	wantError(t, check.explainStall(errStalled, 0, 1, []uint64{2, 3}), "message 1 of producer 0 was lost")
	wantError(t, check.check(0, body(16, 1, 2)), "message 2 of producer 1 was repeated")
}

func TestAMessageInTheWrongQueueIsCaught(t *testing.T) {
	check := newChecker(directTopology(durableQueue, 3), 16, 1)
	wantError(t, check.check(1, body(16, 0, 1)), "")
	wantError(t, check.check(1, body(16, 0, 4)), "")
	wantError(t, check.check(1, body(16, 0, 5)), "misrouted")
}

func TestAMessageIsConsumedWhenItsSlowestQueueHasDeliveredIt(t *testing.T) {
	check := newChecker(fanoutTopology(quorumQueue, 2), 16, 1)
	for queue, count := range []int{5, 2} {
		for _, b := range inOrder(16, count) {
			wantError(t, check.check(queue, b), "")
		}
	}
	if got := check.consumed(); got != 2 {
		t.Errorf("consumed %d, want 2", got)
	}
}

func TestConsumerAcksEveryHundred(t *testing.T) {
	broker := newScript(deliveries(frameMax, inOrder(16, 250)...), 1000)
	r := newConsumer(broker.connect(t, smallBuffer), newChecker(directTopology(quorumQueue, 1), 16, 1), 0, 1)
	wantError(t, r.drain([]uint64{250}), "")
	want := (&amqpwire.BasicAck{DeliveryTag: 100, Multiple: true}).Append(nil, 1)
	want = (&amqpwire.BasicAck{DeliveryTag: 200, Multiple: true}).Append(want, 1)
	if !bytes.Equal(broker.heard, want) {
		t.Errorf("the broker heard %x, want %x", broker.heard, want)
	}
}

// generate returns a function that sends count messages and receives as many, with no broker.
func generate(t testing.TB, size, count int) func() {
	objects := directTopology(quorumQueue, 1)
	frames := deliveries(frameMax, inOrder(size, count)...)
	broker, check := newScript(nil, largeBuffer), newChecker(objects, size, 1)
	c := broker.connect(t, largeBuffer)
	p, r, sent := newPublisher(c, objects, size, 0), newConsumer(c, check, 0, 1), []uint64{uint64(count)}
	return func() {
		broker.Reset(frames)
		broker.heard, check.cursors[0] = broker.heard[:0], cursor{}
		if err := errors.Join(p.send(0, sent[0]), r.drain(sent)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMessagesCostNoAllocation(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, generate(t, 128, 1000)); allocations > 0 {
		t.Errorf("1,000 messages took %v allocations", allocations)
	}
}

func BenchmarkGenerator(b *testing.B) {
	const count = 200
	for name, size := range map[string]int{"16B": 16, "1KiB": 1024} {
		b.Run(name, func(b *testing.B) {
			for run := generate(b, size, count); b.Loop(); {
				run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/message")
		})
	}
}
