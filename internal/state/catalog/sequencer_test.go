package catalog

import (
	"fmt"
	"testing"
)

// offer sends a sequencer a copy of a proposal to add a queue, as another node would, and says whether it was admitted.
func offer(t *testing.T, s *Sequencer, base uint64, queue string) bool {
	var p plan
	p.addQueue(newQueue("/", QueueSpec{Name: queue, Durable: true}))
	copied, err := DecodeProposal((&Proposal{base: base, footprint: p.footprint(), changes: p.durable}).Encode())
	if err != nil {
		t.Fatal(err)
	}
	before := len(s.open)
	s.Admit(copied)
	return len(s.open) > before
}

func TestEntriesFollowEachOtherBeforeAnyIsApplied(t *testing.T) {
	n := newNode(t)
	n.Start()
	s, base := n.NewSequencer(), n.Applied()
	var entries [][]byte
	for _, names := range [][]string{{"c", "b", "c"}, {"b"}, {"c", "a"}} {
		for _, name := range names {
			offer(t, s, base, name)
		}
		entries = append(entries, s.NextEntry())
	}
	if entries[1] != nil {
		t.Error("a proposal that was sent again has made an entry")
	}
	for _, entry := range entries {
		n.ok(n.Apply(entry))
	}
	var got []string
	for _, q := range n.Queues() {
		got = append(got, fmt.Sprint(q.Name, q.ID))
	}
	if fmt.Sprint(got) != "[c1 b2 a3]" || n.Applied() != base+2 {
		t.Errorf("got %s, after %d revisions", got, n.Applied()-base)
	}
	if offer(t, n.NewSequencer(), base+1, "a") {
		t.Error("the next leader has admitted a plan that is older than all that it knows")
	}
}

func TestASequencerForgetsOldChangesButNeverRepeatsOne(t *testing.T) {
	s := newNode(t).NewSequencer()
	first := s.Last()
	for i := range uint64(5 * rememberedKeys) {
		if !offer(t, s, first+i-min(i, rememberedRevisions), fmt.Sprint(i)) {
			t.Fatalf("proposal %d was turned away", i)
		}
		s.NextEntry()
		for _, old := range []uint64{0, i / 2, i} {
			if offer(t, s, first+old, fmt.Sprint(old)) {
				t.Fatalf("proposal %d was admitted again after %d", old, i)
			}
		}
	}
	if kept := len(s.recent) + len(s.earlier); kept > 2*rememberedKeys {
		t.Errorf("it remembers %d keys", kept)
	}
}
