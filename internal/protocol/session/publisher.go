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

	smallBelow int      // a body of this size or more may be too large, or need disk space
	leased     bool     // the lease has been checked since the client was last read
	published  bool     // since it was last throttled
	reserved   []func() // each releases some disk space
	held       int      // bytes of unfinished messages and open transactions
}

// NewPublisher is for a protocol that has no [Session].
func NewPublisher(b *broker.Broker, client *broker.Client) *Publisher {
	return &Publisher{broker: b, client: client, smallBelow: min(broker.LargeWrite, b.Options().MaxMessageSize+1)}
}

// awaitNode is steps 1 and 2 of admission. Whoever is finishing a message or a transaction has passed the alarms already.
func (p *Publisher) awaitNode(finishing bool, wait broker.Wait) (err error) {
	if finishing {
		err = p.broker.AwaitLease(wait)
	} else {
		err = p.broker.AwaitAdmission(wait)
	}
	p.leased = err == nil
	return err
}

// reserveDisk is step 4. The space is kept until releaseDisk.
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

// admit is steps 1 to 4 for a message that has arrived whole. The disk space for a transaction is found at its commit.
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

// hold is step 5. It sets what one unfinished message or one transaction ties up, and never refuses a decrease.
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

// finish follows a request's last submit, and is step 6.
func (p *Publisher) finish(cancel <-chan struct{}) {
	p.releaseDisk()
	p.client.Throttle(cancel)
}
