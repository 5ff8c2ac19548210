package catalog

import (
	"github.com/usagi-mq/usagi/internal/wire"
)

// newDelayQueue defines the hidden queue in which an exchange's messages wait until they are due.
func newDelayQueue(vhost string, x ExchangeSpec) *Queue {
	return &Queue{
		Shard: shardFor(x.Durable), Vhost: vhost, Name: x.Name, Durable: x.Durable, Delays: true,
	}
}

// Delay is the milliseconds for which a message's x-delay header asks an x-delayed-message exchange
// to hold it, or 0. The header is an integer, the same as text, or a float, which is truncated.
// The result may be as large as math.MaxInt64, so adding it to a time can overflow.
func Delay(headers wire.Table) int64 {
	value, _ := headers.Get("x-delay")
	delay, _ := value.Number()
	return max(delay, 0)
}
