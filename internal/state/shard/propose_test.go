package shard

import (
	"bytes"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestNoMessageStaysInABufferThatWentBackToThePool(t *testing.T) {
	for _, size := range []int{ownEntry, LargeMessage, soleMessage - 100} {
		s := startFrom(t, crashfs.New(), nil, plainSettings())
		body := bytes.Repeat([]byte{'m'}, size)
		var b Batch
		b.Enqueue(&message.Message{Properties: []byte{0, 0}, Body: body}, []Target{{Key: backlog.Key{Queue: queueID}, Persistent: true}}, Check{})
		buffer := b.records
		s.Submit(&b, func(error) {})
		if entry := s.newest.records; &entry[0] != &buffer[0] {
			t.Errorf("a batch of %d bytes was copied", size)
		}
		if held := s.options.Budget.uncommitted.used.Load(); held < int64(cap(buffer)) {
			t.Errorf("the budget knows of %d bytes, but the buffer has %d", held, cap(buffer))
		}
		commit(t, s)
		clear(buffer) // as its next user would

		s.queues[queueID].lanes[0].deliveryMark = 1 // spares Get a wait for its mark
		var got []byte
		if _, err := s.Get(queueID, false, func(d *Delivery, _ int) { got = bytes.Clone(d.Body) }); err != nil || !bytes.Equal(got, body) {
			t.Errorf("a message of %d bytes came back altered: %v", size, err)
		}
	}
}

func TestAnEmptyQueuesRecordsWaitForAnotherOrATick(t *testing.T) {
	s := startFrom(t, crashfs.New(), nil, plainSettings())
	s.Tick()
	commit(t, s)
	const passing, used = queueID + 1, queueID + 2
	s.CreateQueue(passing, Definition{Settings: plainSettings()})
	s.DropQueue(passing)
	s.CreateQueue(used, Definition{Settings: plainSettings()})
	if s.newest != nil {
		t.Fatal("empty queues have made a proposal of their own")
	}

	var b Batch
	b.Enqueue(&message.Message{Properties: []byte{0, 0}}, []Target{{Key: backlog.Key{Queue: used}, Persistent: true}}, Check{})
	s.Submit(&b, func(error) {})
	replica := newDurable(t, crashfs.New())
	for _, p := range s.Proposals(nil) {
		if err := replica.apply(p.Data, false); err != nil {
			t.Fatal(err)
		}
	}
	if q := replica.queues[used]; replica.queues[passing] != nil || q == nil || q.lanes[0].Empty() {
		t.Errorf("the log gives the queues %v", replica.queues)
	}

	s.DropQueue(queueID)
	s.Tick()
	if len(s.Proposals(nil)) != 1 {
		t.Error("a tick has left a record waiting")
	}
}
