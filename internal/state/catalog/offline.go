package catalog

import (
	"encoding/binary"
	"fmt"
	"log/slog"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/record"
)

// This file is for offline catalogs, which no node runs on: one that is being restored, or checked.

// Offline returns an empty catalog that can only be replayed into, started and read.
func Offline() *Catalog { return New(nil, nil, Options{Logger: slog.New(slog.DiscardHandler)}) }

// AsSingleNode turns any node's snapshot into a started offline catalog for a lone node. It keeps only what is durable.
func AsSingleNode(snapshot []byte) (*Catalog, error) {
	all, err := decode(snapshot)
	if err != nil {
		return nil, err
	}
	var kept []change
	for _, ch := range all {
		switch ch := ch.(type) {
		case *stamp, *putLayout:
			continue
		case *placeQueue:
			ch.Placement = Placement{Shard: DataShard, Moves: ch.Moves}
		case *addQueue:
			ch.queue.shard = DataShard
			if !ch.queue.Durable {
				continue
			}
		case *addExchange:
			if !ch.Durable {
				continue
			} else if ch.hidden != nil {
				ch.hidden.shard = DataShard
			}
		}
		kept = append(kept, ch)
	}
	c := Offline()
	c.apply(kept) // a binding that has lost an end does nothing
	c.Start()
	return c, nil
}

// AddMoves raises every stream's [Placement.Moves].
func (c *Catalog) AddMoves(n uint64) {
	var changes []change
	for _, q := range c.Queues() {
		if p := q.Placement(); q.Type() == Stream {
			p.Moves += n
			changes = append(changes, placementOf(q, p))
		}
	}
	c.apply(changes)
}

// RecoverRecords applies whatever still reads as a record in a sealed file that has a damaged snapshot in it.
func (c *Catalog) RecoverRecords(damaged []byte) {
	if end := len(damaged) - 4; end > 0 {
		record.RepairByte(damaged[:end], binary.LittleEndian.Uint32(damaged[end:]))
	}
	ids := map[uint64]bool{}
	for len(damaged) > 0 {
		_, _, rest, err := record.Next(damaged)
		var changes []change
		if err == nil {
			changes, err = decode(damaged[:len(damaged)-len(rest)])
		}
		if err != nil {
			damaged = damaged[1:]
			continue
		}
		damaged = rest
		var q *Queue
		switch ch := changes[0].(type) {
		case *stamp: // if damage made it too high, every later entry of the log would be ignored
			continue
		case *addQueue:
			q = ch.queue
		case *addExchange:
			q = ch.hidden
		}
		if q == nil || !ids[q.ID] {
			c.apply(changes)
		}
		if q != nil {
			ids[q.ID] = true
		}
	}
}

// ApplyAfterLoss is Apply for an entry of a log that lacks some earlier ones.
func (c *Catalog) ApplyAfterLoss(batch []byte) error {
	changes, err := decode(batch)
	if len(changes) > 0 {
		if mark, stamped := changes[0].(*stamp); stamped && mark.revision > c.Applied() {
			c.applied.Store(mark.revision - 1)
		}
	}
	if err != nil {
		return err
	}
	return c.Apply(batch)
}

// Adopt defines a queue in a vhost for a backlog whose definition has been lost. It replaces claimant, a queue that wrongly
// has the same id, unless that is nil.
func (c *Catalog) Adopt(vhost string, id uint64, stream bool, claimant *Queue) *Queue {
	var p plan
	if claimant != nil && claimant.Hidden {
		p.add(true, &deleteExchange{claimant.Vhost, claimant.Name})
	} else if claimant != nil {
		p.add(true, &deleteQueue{claimant.Vhost, claimant.Name})
	}
	p.addVhost(vhost)
	spec := QueueSpec{Name: fmt.Sprint("salvaged-", id), Durable: true}
	for c.Queue(vhost, spec.Name) != nil {
		spec.Name += "+"
	}
	if stream {
		spec.Arguments = spec.Arguments.With(queueTypeArgument, fieldtable.Text(Stream))
	}
	q := newQueue(vhost, spec)
	q.ID = id
	c.apply(append(p.durable, &addQueue{q}))
	return q
}
