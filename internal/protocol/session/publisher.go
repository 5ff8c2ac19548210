package session

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// maxHeld bounds a connection's unfinished messages and open transactions together.
const maxHeld = 512 << 20

// A Publisher admits a client's messages, and collects them in a batch with its settlements. One goroutine uses it.
type Publisher struct {
	broker *broker.Broker
	client *broker.Client
	batch  broker.Batch

	leased    bool     // the lease has been checked since the client was last read
	published bool     // the client has published since it was last throttled
	reserved  []func() // each releases some disk space
	held      int      // bytes of unfinished messages and open transactions
}

// NewPublisher is for a protocol that has no [Session].
func NewPublisher(b *broker.Broker, client *broker.Client) *Publisher {
	return &Publisher{broker: b, client: client}
}

// awaitNode waits for the lease, and for any alarm to clear. Whoever is finishing a message or a transaction has
// passed the alarms already.
func (p *Publisher) awaitNode(finishing bool, wait broker.Wait) (err error) {
	if finishing {
		err = p.broker.AwaitLease(wait)
	} else {
		err = p.broker.AwaitAdmission(wait)
	}
	p.leased = err == nil
	return err
}

// reserveDisk waits for the space that a large write needs, and keeps it until releaseDisk.
func (p *Publisher) reserveDisk(bytes int, wait broker.Wait) error {
	if bytes < broker.LargeWrite {
		return nil
	}
	release, err := p.broker.AwaitDiskSpace(bytes, wait)
	if err == nil {
		p.reserved = append(p.reserved, release)
	}
	return err
}

func (p *Publisher) releaseDisk() {
	for _, release := range p.reserved {
		release()
	}
	p.reserved = nil
}

// admit checks the lease, the alarms, the size and the disk space, for a message that has arrived whole. begun says that
// it has been through [Publishes.Begin]. The disk space for a transaction is reserved at its commit.
func (p *Publisher) admit(bodySize int, begun bool, tx *Transaction, wait broker.Wait) error {
	if !begun || !p.leased {
		if err := p.awaitNode(begun || tx.hasBegun(), wait); err != nil {
			return err
		}
	}
	if err := p.client.CheckSize(uint64(bodySize)); err != nil || tx != nil {
		return err
	}
	return p.reserveDisk(bodySize, wait)
}

// hold sets account, the memory that one unfinished message or one transaction ties up. It refuses an increase
// that passes the connection's limit or the node's, and never a decrease.
func (p *Publisher) hold(account *int, bytes int) error {
	more := bytes - *account
	*account = bytes
	if more == 0 {
		return nil
	}
	p.held += more
	if err := p.client.Hold(more, p.held); err != nil || more < 0 || p.held <= maxHeld {
		return err
	}
	return refusal.New(refusal.Precondition, "this connection's open transactions and unfinished messages exceed %d bytes", maxHeld)
}

// Send publishes one message for a client that holds no connection open, as over HTTP, and says what became
// of it when it could be confirmed. During an alarm it is refused, since there is no connection to block.
func Send(b *broker.Broker, client *broker.Client, m *message.Message) (nothing apitypes.Publication, _ error) {
	var properties message.Properties
	if err := properties.Parse(m.Properties); err != nil {
		return nothing, refusal.New(refusal.Precondition, "%v", err)
	}
	p := NewPublisher(b, client)
	if err := p.admit(len(m.Body), false, nil, broker.Refuse); err != nil {
		return nothing, err
	}
	defer p.finish(b.Done())
	routed, err := client.Publish(&p.batch, m, &properties, shard.Itemized)
	if err != nil {
		return nothing, err
	}
	return client.SubmitItemized(&p.batch, m, routed)
}

// finish follows a request's last submit. It releases the disk space, and waits if the disks have fallen behind.
func (p *Publisher) finish(cancel <-chan struct{}) {
	p.releaseDisk()
	p.client.Throttle(cancel)
}
