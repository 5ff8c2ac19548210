package session

import (
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// submitAt is the weight at which a request's records go to their shards without waiting for the rest. A
// large batch of them is then an entry of the log by itself, which spares it a copy.
const submitAt = 64 << 10

// Records is a request to append records to partitions, which has been admitted as a whole.
type Records struct {
	publisher *Publisher
	cancel    <-chan struct{}
}

// AdmitRecords admits a request with so many bytes of records. Unless it fails, Close must follow. Closing
// cancel ends any throttling.
func (p *Publisher) AdmitRecords(bytes int, wait broker.Wait, cancel <-chan struct{}) (Records, error) {
	if err := p.awaitNode(false, wait); err != nil {
		return Records{}, err
	}
	if err := p.reserveDisk(bytes, wait); err != nil {
		return Records{}, err
	}
	return Records{p, cancel}, nil
}

// Append adds a copy of some records, for a partition of a topic that the client may write. It refuses only
// those that are too large. outcome is set by the time that the sequence from Submit is committed.
func (r Records) Append(t catalog.Topic, partition *catalog.Queue, records kafkabatch.Batch, outcome *shard.Appended) error {
	p := r.publisher
	if err := p.client.CheckSize(uint64(len(records))); err != nil {
		return err
	}
	p.client.Produce(&p.batch, t, partition, records, outcome)
	if p.batch.Weight() >= submitAt {
		r.Submit()
		p.client.Throttle(r.cancel)
	}
	return nil
}

// Submit hands over what has been appended.
func (r Records) Submit() broker.PublishSeq {
	seq, _ := r.publisher.client.Submit(&r.publisher.batch) // a refusal is in its outcome
	return seq
}

// Close ends the request, and waits if the disks have fallen behind.
func (r Records) Close() { r.publisher.finish(r.cancel) }
