package routing

import (
	"errors"
	"hash/fnv"
	"math"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const (
	hashHeader   = "hash-header"
	hashProperty = "hash-property"
	maxWeight    = 1_000_000
)

var hashableProperties = map[string]func(properties []byte) []byte{
	"message_id":     message.ID,
	"correlation_id": message.CorrelationID,
	"timestamp":      message.Timestamp,
}

// consistentHash matches one binding, by weighted rendezvous hashing. For each key the bindings run
// a race: each draws a time from the key and its own seed, exponentially distributed with its
// weight as the rate, and the earliest wins. So a binding wins in proportion to its weight, and
// since no time depends on another binding, one that comes or goes moves only the keys that it
// wins. Unlike a ring, this has no uneven arcs, and a weight costs no memory.
//
// Bindings to one destination share a seed, so the heaviest of them is the one that counts.
//
// Users rely on a key keeping its queue across upgrades: neither Hash nor the draw may change.
type consistentHash[D any] struct{ bound list[D, runner] }

type runner struct {
	seed   uint64
	weight float64
}

func newConsistentHash[D any]() Matcher[D] { return new(consistentHash[D]) }

func (c *consistentHash[D]) Bind(b *Binding[D]) {
	weight, _ := strconv.ParseInt(b.Key, 10, 64)
	c.bound.add(b, runner{b.Seed, float64(max(weight, 1))})
}

func (c *consistentHash[D]) Unbind(b *Binding[D]) { c.bound.remove(b) }

func (c *consistentHash[D]) Match(found []D, key []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	if c.bound.empty() {
		return found
	}
	return append(found, c.bound.bindings[race(c.bound.values, Hash(key))].Destination)
}

func race(runners []runner, key uint64) (winner int) {
	best := math.Inf(1)
	for i, r := range runners {
		// The time is -ln(1-draw)/weight, never below draw/weight, so few runners need a logarithm.
		if draw := float64(int64(scramble(key^r.seed)>>11)) * 0x1p-53; draw < best*r.weight {
			if time := -math.Log1p(-draw) / r.weight; time < best {
				winner, best = i, time
			}
		}
	}
	return winner
}

// Hash returns the same number for the same bytes, in every process and every release.
func Hash(data []byte) uint64 {
	h := fnv.New64a()
	h.Write(data)
	return scramble(h.Sum64())
}

// scramble makes each high bit of its result depend on every bit of n.
func scramble(n uint64) uint64 {
	n *= goldenRatio
	return (n ^ n>>32) * goldenRatio
}

func checkWeight(key string, _ fieldtable.Table) error {
	switch weight, err := strconv.ParseInt(key, 10, 64); {
	case errors.Is(err, strconv.ErrSyntax):
		return refusal.New(refusal.Precondition, "The binding key must be an integer: %s", fieldtable.Text(key).Term())
	case weight < 1:
		return refusal.New(refusal.Precondition, "The binding key must be greater than 0")
	case weight > maxWeight:
		return refusal.New(refusal.Precondition, "The binding key is a weight, and must be at most %d: %s", maxWeight, fieldtable.Text(key).Term())
	}
	return nil
}

// configureHash chooses what to hash. A message that lacks it is hashed as if it were empty.
func configureHash[D any](t *Type[D], arguments fieldtable.Table) error {
	header, byHeader := arguments.Get(hashHeader)
	property, byProperty := arguments.Get(hashProperty)
	t.ReadsProperties = byHeader || byProperty
	t.ReadsKey = !t.ReadsProperties
	switch {
	case byHeader && byProperty:
		return refusal.New(refusal.Precondition, "%s and %s are mutually exclusive", hashHeader, hashProperty)
	case byHeader:
		return t.hashHeader(header)
	case byProperty:
		return t.hashProperty(property)
	}
	t.SoleKey = ownKey[D]
	return nil
}

func (t *Type[D]) hashHeader(argument fieldtable.Value) error {
	if argument.Type != fieldtable.TypeText {
		return notText(hashHeader, argument, "the name of a header")
	}
	name := string(argument.Data)
	t.SoleKey = func(_ []byte, headers fieldtable.Table, _ []byte, scratch *Scratch[D]) []byte {
		value, _ := headers.Get(name)
		// Clients differ in the width that they give a number, and must still agree on its queue.
		if n, isInteger := value.Int(); isInteger {
			return strconv.AppendInt(scratch.digits[:0], n, 10)
		}
		return value.Data
	}
	return nil
}

func (t *Type[D]) hashProperty(argument fieldtable.Value) error {
	const allowed = "message_id, correlation_id or timestamp"
	if argument.Type != fieldtable.TypeText {
		return notText(hashProperty, argument, allowed)
	}
	read := hashableProperties[string(argument.Data)]
	if read == nil {
		return refusal.New(refusal.Precondition, "Unsupported property: %.40s; %s must be %s", argument.Data, hashProperty, allowed)
	}
	t.SoleKey = func(_ []byte, _ fieldtable.Table, properties []byte, _ *Scratch[D]) []byte { return read(properties) }
	return nil
}

func notText(name string, value fieldtable.Value, allowed string) error {
	return refusal.New(refusal.Precondition,
		"invalid arg '%s': got %.40s (type %s), but it must be a string: %s", name, value, value.TypeName(), allowed)
}
