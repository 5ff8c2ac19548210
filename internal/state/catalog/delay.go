package catalog

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// newDelayQueue defines the hidden queue in which an exchange's messages wait until they are due.
func newDelayQueue(vhost string, x ExchangeSpec) *Queue {
	return &Queue{
		shard: shardFor(x.Durable), Vhost: vhost, Name: x.Name, Durable: x.Durable, Hidden: true, Delays: true,
	}
}

// delayQueue returns nil unless the exchange delays messages.
func (x *exchange) delayQueue() *Queue {
	if x.hidden == nil || !x.hidden.Delays {
		return nil
	}
	return x.hidden
}

// Delay returns the milliseconds for which a message's x-delay header asks an x-delayed-message exchange to hold it, or 0. The
// header is an integer, an integer as text, or a float, which is truncated. The result may be as large as math.MaxInt64, so
// adding it to a time can overflow.
func Delay(headers fieldtable.Table) int64 {
	value, _ := headers.Get("x-delay")
	delay, _ := value.Number()
	return max(delay, 0)
}

// AfterDelay returns the headers with which a delayed message is routed once it is due. As in RabbitMQ's plugin its delay is
// negated, which also keeps it from being delayed again.
func AfterDelay(headers fieldtable.Table) fieldtable.Table {
	return headers.With("x-delay", fieldtable.Int64(-Delay(headers)))
}

// ReadDelayed finds the hidden queue of an exchange, for a client that may read the exchange.
func (a *Access) ReadDelayed(name string) (*Queue, error) {
	subject := a.vhost.exchangeNamed(name)
	if err := a.check(read, subject); err != nil {
		return nil, err
	}
	switch x, found := a.catalog.Exchange(a.vhost.name, name); {
	case !found:
		return nil, subject.notFound()
	case x.Delayed == nil:
		return nil, refusal.New(refusal.Unsupported, "%s holds no messages: only one of the type x-delayed-message does", subject)
	default:
		return x.Delayed, nil
	}
}

// CheckDiscardDelayed checks that the user may delete messages that an exchange holds. That needs configure as well as read,
// as deleting the exchange would: a mere reader gets copies, and must not be able to keep a message from others.
func (a *Access) CheckDiscardDelayed(exchange string) error {
	subject := a.vhost.exchangeNamed(exchange)
	if err := a.check(read, subject); err != nil {
		return err
	}
	return a.check(configure, subject)
}
