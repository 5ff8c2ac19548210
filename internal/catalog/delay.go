package catalog

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/usagi-mq/usagi/internal/wire"
)

// newDelayQueue defines the hidden queue in which an exchange's messages wait until they are due.
func newDelayQueue(vhost string, x ExchangeSpec) *Queue {
	return &Queue{
		Shard: shardFor(x.Durable), Vhost: vhost, Name: x.Name, Durable: x.Durable,
		Delays: true, Settings: settingsOf(nil),
	}
}

// Delay is the milliseconds for which a message's x-delay header asks an x-delayed-message exchange
// to hold it, or 0. The header is an integer, the same as text, or a float, which is truncated.
// The result may be as large as math.MaxInt64, so adding it to a time can overflow.
func Delay(headers wire.Table) int64 {
	value, _ := headers.Get("x-delay")
	var delay int64
	switch value.Type {
	case wire.TypeText, wire.TypeBytes:
		delay, _ = strconv.ParseInt(string(value.Data), 10, 64) // 0 if no number, the limit if past it
	case wire.TypeFloat32:
		delay = truncate(float64(math.Float32frombits(binary.BigEndian.Uint32(value.Data))))
	case wire.TypeFloat64:
		delay = truncate(math.Float64frombits(binary.BigEndian.Uint64(value.Data)))
	default:
		delay = integerOf(value)
	}
	return max(delay, 0)
}

// truncate spells out the cases in which Go leaves the conversion to the processor.
func truncate(delay float64) int64 {
	switch {
	case delay >= math.MaxInt64:
		return math.MaxInt64
	case delay > 0:
		return int64(delay)
	}
	return 0
}
