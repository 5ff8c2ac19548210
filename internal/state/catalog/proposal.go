package catalog

import (
	"fmt"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A Proposal is a plan on its way to a [Sequencer]. Between nodes it is, in the notation of records.go:
//
//	base#, nonce#, highest queue id#, broad?, count#, that many keys that it uses#, count#, that many that it alters#, records
type Proposal struct {
	base       uint64 // a revision that the planner had applied before it began
	nonce      uint64 // by which the planner knows it in the log
	maxQueueID uint64 // see plan.maxQueueID
	footprint
	changes []change // the durable ones first
	durable int      // how many those are; known only to the planner

	outcome atomic.Pointer[outcome] // nil unless it has been committed, or has failed to be
}

type outcome struct {
	applied []change // in a cluster these are copies, with the ids of new queues
	err     error
}

func (p *Proposal) fields(c *codec) {
	c.numbers(&p.base, &p.nonce, &p.maxQueueID)
	c.flags(&p.broad)
	for _, keys := range []*[]objectKey{&p.uses, &p.alters} {
		count(c, keys)
		for i := range *keys {
			c.numbers((*uint64)(&(*keys)[i]))
		}
	}
}

// Encode returns what [DecodeProposal] reads.
func (p *Proposal) Encode() []byte {
	c := codec{out: make([]byte, 0, 256)}
	p.fields(&c)
	return appendChanges(c.out, p.changes...)
}

// DecodeProposal reads a proposal, and keeps no reference to its bytes.
func DecodeProposal(encoded []byte) (p *Proposal, err error) {
	p, in := new(Proposal), record.NewReader(encoded)
	p.fields(&codec{in: &in})
	records := in.Take(in.Len())
	err = in.Done()
	if err == nil {
		p.changes, err = decode(records)
	}
	if err != nil {
		return nil, fmt.Errorf("a proposed change of the catalog: %w", err)
	}
	return p, nil
}

// createdBy returns the queue that a change adds, which may be an exchange's hidden one, or nil.
func createdBy(ch change) *Queue {
	switch ch := ch.(type) {
	case *addQueue:
		return ch.queue
	case *addExchange:
		return ch.hidden
	}
	return nil
}
