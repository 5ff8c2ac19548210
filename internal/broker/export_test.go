package broker

import "github.com/usagi-mq/usagi/internal/state/catalog"

// Most tests are outside the package, so that they can use the operators' tools, which import it.

const (
	SpillDir = spillDir
)

// Abort ends the broker's goroutines without a checkpoint.
func (b *Broker) Abort() { b.stop(errClosed) }

func (b *Broker) Checkpoint() error { return b.host.Checkpoint() }

func (b *Broker) FlushDataShard() error { return b.allShards()[dataShard].Flush() }

func (b *Broker) BudgetExhausted() bool { return b.budget.Exhausted() }

// BeginDeletion does what a deletion does before the catalog forgets the queue.
func (b *Broker) BeginDeletion(q *catalog.Queue, ifEmpty bool) error {
	_, err := b.handleOf(q).Close(false, ifEmpty)
	return err
}
