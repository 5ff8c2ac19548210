package shard

import (
	"bytes"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

func FuzzForwardedBatch(f *testing.F) {
	target := Target{Key: backlog.Key{Queue: 1, Lane: 2}}
	f.Add([]byte((&Batch{targets: []Target{target}, guards: []guard{{target: target, hasID: true, size: 5}}, records: sampleLog()}).Encode(3)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		b, remote, err := ForwardedBatch(raw).unpack()
		if len(b.targets)+len(b.guards)+len(remote) > len(raw) {
			t.Fatalf("%d bytes gave %d targets, %d guards and %d settlements", len(raw), len(b.targets), len(b.guards), len(remote))
		}
		if err != nil {
			return
		}
		encoded := b.Encode(0)
		if again, _, err := encoded.unpack(); err != nil || !bytes.Equal(again.Encode(0), encoded) {
			t.Fatalf("%+v comes back as %+v, %v", b, again, err)
		}
	})
}

func TestALargeBodyIsForwardedAndLoggedFromTheBufferInWhichItArrived(t *testing.T) {
	body := bytes.Repeat([]byte("body"), soleMessage)
	for name, c := range map[string]struct {
		targets int
		copied  bool
	}{"one queue": {1, false}, "twenty": {20, false}, "too many for the room": {1000, true}} {
		m := message.Message{Key: []byte("key"), Properties: []byte{0, 0}, Buffer: new(message.Buffer)}
		m.Buffer.Grow(BufferFront, len(body), BufferBack)
		m.Buffer.Append(body)
		m.Body = m.Buffer.Body()
		targets := make([]Target, c.targets)
		var first, second Batch
		first.Enqueue(&m, targets, Check{})
		second.Enqueue(&m, targets, Check{}) // which must leave the first as it is
		want, forwarded := second.Encode(7), first.EncodeAndReset(7)
		unpacked, _, err := forwarded.unpack()
		if err != nil || !bytes.Equal(forwarded, want) || !first.Empty() {
			t.Fatalf("%s: the batch differs from a copied one: %v", name, err)
		}
		entry := appendSource(unpacked.records, BatchSeq{Source: 1 << 63, Number: 1 << 40, Answered: 1 << 40}, 1<<42, nil)
		if copied := &entry[len(unpacked.records)-len(body)] != &m.Body[0]; copied != c.copied {
			t.Errorf("%s: the body was copied: %v", name, copied)
		}
		if &second.records[len(second.records)-len(body)] == &m.Body[0] {
			t.Errorf("%s: two batches have the one buffer", name)
		}
	}
}
