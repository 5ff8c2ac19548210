package message

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// DeathReason is why a message leaves its queue other than by an ack. The numbers are on disk.
type DeathReason uint8

// The reasons. All but Retried and Prepared lead to the dead-letter exchange.
const (
	Rejected DeathReason = iota + 1
	Expired
	Overflowed
	OverDelivered
	Retried
	// Prepared says that a transaction which acks or rejects it is being committed in another shard.
	Prepared
)

// String is the reason that x-death gives.
func (f DeathReason) String() string {
	return [...]string{"", "rejected", "expired", "maxlen", "delivery_limit", "retried", "prepared"}[f]
}

// Death is one dead-lettering of a message.
type Death struct {
	Queue       string
	DeathReason DeathReason
	Time        int64 // Unix milliseconds
}

// Record returns m's headers with this death added to x-death, in RabbitMQ's form. p is m's properties. Cycles are detected
// by that header, so one that a publisher set is replaced, and so is one from before an operator's transfer.
func (d Death) Record(m *Message, p *Properties, extras *Extras) fieldtable.Table {
	queue, reason, exchange := fieldtable.Text(d.Queue), fieldtable.Text(d.DeathReason.String()), fieldtable.Text(string(m.Exchange))
	history := []fieldtable.Value{{}}
	var entry fieldtable.Table
	if extras.Died && !extras.Moved {
		earlier, _ := p.Headers.Get("x-death")
		for item := range earlier.Items() {
			if fields, _ := item.Table(); has(fields, "queue", d.Queue) && has(fields, "reason", d.DeathReason.String()) {
				value, _ := fields.Get("count")
				count, _ := value.Int()
				entry = fields.With("count", fieldtable.Int64(count+1))
			} else {
				history = append(history, item)
			}
		}
	}
	if entry == nil {
		if p.Expiration != nil {
			entry = entry.With("original-expiration", fieldtable.Text(string(p.Expiration)))
		}
		seconds := fieldtable.Value{Type: fieldtable.TypeTimestamp, Data: binary.BigEndian.AppendUint64(nil, uint64(d.Time/1000))}
		entry = entry.With("count", fieldtable.Int64(1)).With("reason", reason).With("queue", queue).With("time", seconds).
			With("exchange", exchange).With("routing-keys", routingKeys(m, p, extras))
	}
	history[0] = fieldtable.Nested(entry)

	headers := p.Headers.With("x-death", fieldtable.Array(history...))
	if !extras.Died {
		headers = headers.With("x-first-death-exchange", exchange).With("x-first-death-queue", queue).With("x-first-death-reason", reason)
	}
	return headers.With("x-last-death-exchange", exchange).With("x-last-death-queue", queue).With("x-last-death-reason", reason)
}

func routingKeys(m *Message, p *Properties, extras *Extras) fieldtable.Value {
	keys := []fieldtable.Value{fieldtable.Text(string(m.Key))}
	if copies, _ := p.Headers.Get("CC"); !extras.SoleKey {
		for item := range copies.Items() {
			if key, ok := item.Text(); ok {
				keys = append(keys, fieldtable.Text(string(key)))
			}
		}
	}
	return fieldtable.Array(keys...)
}

// DeathEntry is the latest entry of a message's x-death.
type DeathEntry struct {
	Queue, Reason string
	Count         int64
	Exchange, Key []byte // by which it had come to the queue
}

// LastDeath reads the headers of a message whose extras say that it has Died.
func LastDeath(headers fieldtable.Table) (o DeathEntry) {
	history, _ := headers.Get("x-death")
	for item := range history.Items() {
		fields, _ := item.Table()
		get := func(name string) fieldtable.Value {
			value, _ := fields.Get(name)
			return value
		}
		o.Queue, o.Reason, o.Exchange = string(get("queue").Data), string(get("reason").Data), get("exchange").Data
		o.Count, _ = get("count").Int()
		for key := range get("routing-keys").Items() {
			o.Key = key.Data
			break
		}
		break
	}
	return o
}

// Cycles says whether a message with these headers, as Record returned them, has died in queue and not been rejected since.
// No client takes part in such a loop, so it would never end.
func Cycles(headers fieldtable.Table, queue string) bool {
	history, _ := headers.Get("x-death")
	for item := range history.Items() {
		fields, _ := item.Table()
		if has(fields, "reason", Rejected.String()) {
			return false
		}
		if has(fields, "queue", queue) {
			return true
		}
	}
	return false
}

func has(fields fieldtable.Table, name, want string) bool {
	value, _ := fields.Get(name)
	text, _ := value.Text()
	return string(text) == want
}
