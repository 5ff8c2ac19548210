package amqp091

import (
	"encoding/binary"
	"math"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const streamOffset = "x-stream-offset"

// streamArguments are those of basic.consume that only a stream takes.
var streamArguments = []struct {
	name, allowed string
	read          func(*shard.Cursor, fieldtable.Value) (ok bool)
}{
	{streamOffset, "'first', 'last', 'next', an offset, a timestamp or an interval such as '1h'", readStart},
	{"x-stream-filter", "a string or an array of strings", readFilter},
	{"x-stream-match-unfiltered", "true or false", func(cursor *shard.Cursor, value fieldtable.Value) (ok bool) {
		cursor.Unfiltered, ok = value.Bool()
		return ok
	}},
	{"x-kafka-exact", "true or false", func(cursor *shard.Cursor, value fieldtable.Value) (ok bool) {
		cursor.Exact, ok = value.Bool()
		return ok
	}},
	{"x-kafka-timed", "true or false", func(cursor *shard.Cursor, value fieldtable.Value) (ok bool) {
		cursor.Timed, ok = value.Bool()
		return ok
	}},
}

// cursorFor returns the cursor that a consumer asks for, or nil if its queue is not a stream. What it
// refuses, and in what order, is as in RabbitMQ.
func (ch *channel) cursorFor(q *catalog.Queue, m *amqpwire.BasicConsume) (*shard.Cursor, error) {
	if q.Type() != catalog.Stream {
		for _, a := range streamArguments {
			if _, given := m.Arguments.Get(a.name); given {
				return nil, unsuited(q, a.name)
			}
		}
		return nil, nil
	}
	if _, given := m.Arguments.Get("x-priority"); given {
		return nil, unsuited(q, "x-priority")
	}
	cursor := &shard.Cursor{}
	for _, a := range streamArguments {
		if value, given := m.Arguments.Get(a.name); given && !a.read(cursor, value) {
			return nil, ch.invalidArgument(q.Name, a.name, value, a.allowed)
		}
	}
	switch {
	case ch.prefetch == 0:
		return nil, raise(amqpwire.PreconditionFailed, "consumer prefetch count is not set for stream %s", q)
	case m.NoAck:
		return nil, raise(amqpwire.NotImplemented, "automatic acknowledgement not supported by stream %s", q)
	case ch.deliveries.Limit() > 0:
		return nil, raise(amqpwire.NotImplemented, "%s does not support global qos", q)
	}
	return cursor, nil
}

func unsuited(q *catalog.Queue, argument string) error {
	return raise(amqpwire.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_%s_queue", argument, q, q.Type())
}

func readStart(cursor *shard.Cursor, value fieldtable.Value) (ok bool) {
	if offset, isOffset := value.Int(); isOffset {
		cursor.Start, cursor.Offset = shard.AtOffset, uint64(max(offset, 0))
		return true
	}
	switch text := string(value.Data); {
	case value.Type == fieldtable.TypeTimestamp:
		seconds := min(max(int64(binary.BigEndian.Uint64(value.Data)), 0), math.MaxInt64/1000)
		cursor.Start, cursor.Time = shard.AtTime, seconds*1000
	case !isString(value):
		return false
	case text == "first":
		cursor.Start = shard.AtOffset
	case text == "last":
		cursor.Start = shard.AtLast
	case text != "next":
		interval, _ := backlog.ParseInterval(text)
		cursor.Start, cursor.Time = shard.AtTime, clock.Now()-interval
		return interval > 0
	}
	return true
}

func readFilter(cursor *shard.Cursor, value fieldtable.Value) (ok bool) {
	if isString(value) {
		value = fieldtable.Array(value)
	}
	if value.Type != fieldtable.TypeArray {
		return false
	}
	cursor.Filter = map[string]bool{}
	for item := range value.Items() {
		if !isString(item) {
			return false
		}
		cursor.Filter[string(item.Data)] = true
	}
	return len(cursor.Filter) > 0
}

func isString(value fieldtable.Value) bool {
	return value.Type == fieldtable.TypeText || value.Type == fieldtable.TypeBytes
}

// appendWithOffset adds the content of a delivery from a stream.
func (ch *channel) appendWithOffset(d *shard.Delivery) {
	var room [512]byte
	ch.appendContent(message.AppendWithNumber(room[:0], d.Properties, streamOffset, int64(d.Offset)), d.Body, true)
}
