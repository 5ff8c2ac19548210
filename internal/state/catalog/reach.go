package catalog

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Reach decides which queues a policy governs, beyond what its pattern, apply-to and priority say. It is worked out when the
// policy is set, and then stored, so that no upgrade moves a queue from one policy to another.
type Reach struct {
	// PassesOver lists the types of queue that the policy does not apply to, since one of its keys does not suit them.
	PassesOver []string
	// ClassicIgnores lists keys that have no effect on classic queues, as on the RabbitMQ that the policy came from.
	ClassicIgnores []string
	// TieOrder, unless it is zero, says that the policy came from RabbitMQ, and is its place among those of
	// its vhost there. Of policies of one priority, RabbitMQ applies the one that it lists first.
	TieOrder int64
}

func (r *Reach) isZero() bool {
	return r == nil || len(r.PassesOver)+len(r.ClassicIgnores) == 0 && r.TieOrder == 0
}

func (r *Reach) check() error {
	if r == nil {
		return nil
	}
	for _, kind := range r.PassesOver {
		if !slices.Contains(scopes["queues"], kind) {
			return refusal.New(refusal.Precondition, "passes_over has '%.32s', but it may have only classic, quorum and stream", kind)
		}
	}
	if r.TieOrder < 0 {
		return refusal.New(refusal.Precondition, "tie_order is %d, but it must not be negative", r.TieOrder)
	}
	return nil
}

// A release of RabbitMQ is its major number times 100, plus its minor.
type release int

const newestRelease release = math.MaxInt32

// unsuitedOnRabbitMQ has the keys for which RabbitMQ passes over a whole policy, each for a range of releases. They are the
// unsupported_policies of its types of queue in 3.8.19, 3.9.9, 3.10.5, 3.12.13, 3.13.7, 4.1.3 and 4.2.5.
var unsuitedOnRabbitMQ = []struct {
	kinds        []string
	from, before release // zero for no bound
	keys         []string
}{
	{kinds: []string{Classic, Quorum}, keys: []string{"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"}},
	{kinds: []string{Quorum, Stream}, keys: []string{
		"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
	}},
	{kinds: []string{Stream}, keys: []string{
		"expires", "message-ttl", "max-length", "overflow", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy",
		"delivery-limit", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
	}},
	{kinds: []string{Classic}, from: 310, keys: []string{"delivery-limit", "dead-letter-strategy"}},
	{kinds: []string{Classic}, from: 312, keys: []string{"max-in-memory-length", "max-in-memory-bytes", "target-group-size"}},
	{kinds: []string{Classic}, before: 400, keys: []string{"queue-leader-locator"}},
	{kinds: []string{Quorum}, before: 310, keys: []string{"message-ttl", "queue-leader-locator"}},
}

// A rule says whether a key of a policy is unsuited to a type of queue.
type rule func(key, kind string) bool

func (r release) unsuited(key, kind string) bool {
	for _, row := range unsuitedOnRabbitMQ {
		if r >= row.from && (row.before == 0 || r < row.before) && slices.Contains(row.kinds, kind) && slices.Contains(row.keys, key) {
			return true
		}
	}
	return false
}

// unsuitedHere is usagi's rule. A key that has an effect here suits the types on which it has one; the rest follow the newest
// RabbitMQ.
func unsuitedHere(key, kind string) bool {
	if a := argumentFor(key); a != nil && a.set != nil {
		return !a.suits.fits(kind == Stream)
	}
	return newestRelease.unsuited(key, kind)
}

func unsuitedAnywhere(key, kind string) bool {
	return unsuitedHere(key, kind) || newestRelease.unsuited(key, kind) || release(0).unsuited(key, kind)
}

func (unsuited rule) keysOf(definition fieldtable.Table, kind string) []string {
	return namesWhere(definition, func(key string) bool { return unsuited(key, kind) })
}

// kindsPassedOver lists the types of queue in a policy's apply-to that one of its keys does not suit.
func (unsuited rule) kindsPassedOver(p Policy) (kinds []string) {
	for _, kind := range scopes[p.ApplyTo] {
		if kind != toExchanges && unsuited.keysOf(p.Definition, kind) != nil {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// ReachOnRabbitMQ returns the reach that the policy had on a version of RabbitMQ. place is its position in that broker's list,
// from 1. A version that cannot be read is taken for the newest.
func (p Policy) ReachOnRabbitMQ(version string, place int64) *Reach {
	on := newestRelease
	var major, minor uint8
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil {
		on = release(major)*100 + release(minor)
	}
	reach := &Reach{PassesOver: rule(on.unsuited).kindsPassedOver(p), TieOrder: place}
	if slices.Contains(scopes[p.ApplyTo], Classic) && !slices.Contains(reach.PassesOver, Classic) { // as before 3.10
		reach.ClassicIgnores = namesWhere(p.Definition, func(key string) bool { return newestRelease.unsuited(key, Classic) })
	}
	return reach
}

// OwnReach returns the reach that the policy would have if it were set here, and replaced none.
func (p Policy) OwnReach() *Reach { return &Reach{PassesOver: rule(unsuitedHere).kindsPassedOver(p)} }

// reachAfter returns the reach of a policy that replaces old, which may be nil.
//
// A policy keeps its reach when only a value changes, or when it is set again as scripts do. It also keeps it when the
// definitions file is loaded at a start (atStart) over a policy that an earlier release stored without one. An edit makes
// a policy pass over another type of queue only because of a key that it adds.
func (p Policy) reachAfter(old *policy, atStart bool) *Reach {
	alike := old != nil && old.ApplyTo == p.ApplyTo && maps.Equal(keySet(old.Definition), keySet(p.Definition))
	switch {
	case alike && (p.Reach == nil || atStart && old.Reach.isZero()):
		return old.Reach
	case p.Reach != nil:
		return p.Reach
	case old == nil:
		return p.OwnReach()
	}
	stillUnsuited := rule(func(key, kind string) bool {
		if _, had := old.Definition.Get(key); !had || !slices.Contains(scopes[old.ApplyTo], kind) {
			return unsuitedHere(key, kind)
		}
		return old.passesOver(kind) && (unsuitedHere(key, kind) || old.Reach.TieOrder != 0 && unsuitedAnywhere(key, kind))
	})
	reach := *old.Reach
	reach.PassesOver = stillUnsuited.kindsPassedOver(p)
	reach.ClassicIgnores = namesWhere(p.Definition, func(key string) bool { return slices.Contains(old.Reach.ClassicIgnores, key) })
	return &reach
}

func keySet(definition fieldtable.Table) map[string]bool {
	keys := map[string]bool{}
	for key := range definition.All() {
		keys[string(key)] = true
	}
	return keys
}

func (p *policy) passesOver(kind string) bool { return slices.Contains(p.Reach.PassesOver, kind) }

// definitionFor is what the policy sets on a kind of object that it governs.
func (p *policy) definitionFor(kind string) fieldtable.Table {
	definition := p.Definition
	if kind == Classic {
		for _, key := range p.Reach.ClassicIgnores {
			definition = definition.Without(key)
		}
	}
	return definition
}

// unsuitedKeys names the keys for which the policy passes over a type of queue. The release that it came from is not
// known, so older ones are asked only if the newest would apply it.
func (p *policy) unsuitedKeys(kind string) []string {
	for _, unsuited := range []rule{unsuitedHere, newestRelease.unsuited, unsuitedAnywhere} {
		if keys := unsuited.keysOf(p.Definition, kind); keys != nil {
			return keys
		}
	}
	return nil
}
