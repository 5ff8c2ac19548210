package simulation

import (
	"fmt"
	"slices"
	"time"
)

// check comes once the cluster is well again. It empties every queue.
func (tr *traffic) check() {
	tr.end()
	time.Sleep(longestDelay)
	tr.await("end to the moves", func() string {
		for _, m := range tr.up() {
			if moving := m.node().Moving(); len(moving) > 0 {
				return fmt.Sprintf("%s has %+v", moving[0], moving[0].Placement())
			}
		}
		return ""
	})
	held := map[string][]id{}
	for _, queue := range []string{"ledger", "copy", "stream", "work", "graveyard", "debit", "credit", "later", "unique"} {
		got := tr.drain(queue)
		held[queue] = idsOf(got)
		found := tr.distinct(queue, held[queue])
		switch queue {
		case "work":
			tr.noteWork(got)
			found = tr.worked
		case "stream":
			for i, d := range got {
				if before, seen := tr.offsets[uint64(i)]; d.offset != uint64(i) || seen && before != d.id {
					tr.t.Fatalf("the stream's message %d is %v at offset %d, and had been %v", i, d.id, d.offset, before)
				}
			}
		}
		if tr.account(queue, got, tr.confirmed[queue], found); queue != "later" && queue != "graveyard" {
			tr.checkOrder(queue, held[queue])
		}
	}
	for queue, dead := range deadLetters {
		got := slices.Concat(tr.drain(queue), tr.drain(dead))
		tr.account(queue, got, tr.confirmed[queue], tr.distinct(queue+" with "+dead, idsOf(got)))
	}
	tr.checkTopic()
	for i, times := range tr.fresh {
		if times > 1 {
			tr.t.Errorf("%v was delivered %d times without being marked as redelivered", i, times)
		}
	}
	tr.checkTransactions(held)
	for key, offers := range tr.offered {
		kept, confirmed := 0, false
		for i, answered := range offers {
			if confirmed = confirmed || answered; slices.Contains(held["unique"], i) {
				kept++
			}
		}
		if kept > 1 || kept == 0 && confirmed {
			tr.t.Errorf("%d messages with the de-duplication id %d were kept", kept, key)
		}
	}
	if len(tr.confirmed["ledger"]) == 0 || len(tr.confirmed["debit"]) == 0 {
		tr.t.Error("too little was confirmed to prove anything")
	}
	tr.note("%d messages were confirmed, and %d transactions", len(tr.confirmed["ledger"]), len(tr.confirmed["debit"]))
}

func (tr *traffic) account(queue string, got []delivery, confirmed []id, found map[id]bool) {
	if i := slices.IndexFunc(got, func(d delivery) bool { return !d.intact }); i >= 0 {
		tr.t.Errorf("%s has altered %v", queue, got[i].id)
	}
	if lost := slices.DeleteFunc(slices.Clone(confirmed), func(i id) bool { return found[i] }); len(lost) > 0 {
		tr.t.Errorf("%s has lost %d of %d confirmed messages: %v", queue, len(lost), len(confirmed), lost[:min(len(lost), 10)])
	}
}

func (tr *traffic) checkTransactions(held map[string][]id) {
	byID := func(a, b id) int { return int(a.publisher)<<32 + int(a.number) - int(b.publisher)<<32 - int(b.number) }
	if !slices.Equal(slices.SortedFunc(slices.Values(held["debit"]), byID), slices.SortedFunc(slices.Values(held["credit"]), byID)) {
		tr.t.Errorf("transactions left %d debits and %d credits, or not the same", len(held["debit"]), len(held["credit"]))
	}
}

func (tr *traffic) distinct(queue string, ids []id) map[id]bool {
	found := map[id]bool{}
	for _, i := range ids {
		if found[i] {
			tr.t.Errorf("%s has %v twice", queue, i)
			break
		}
		found[i] = true
	}
	return found
}

func (tr *traffic) checkOrder(queue string, ids []id) {
	last := map[uint32]uint32{}
	for _, i := range ids {
		if i.number < last[i.publisher] {
			tr.t.Errorf("%s has %v after %d", queue, i, last[i.publisher])
			return
		}
		last[i.publisher] = i.number
	}
}
