package simulation

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// check runs once the cluster is healthy again. It empties every queue, and requires each confirmed message to be in exactly
// one place, or acked, or counted as dropped for a cause that its queue's user asked for.
func (tr *traffic) check() {
	tr.end()
	time.Sleep(longestDelay)
	tr.awaitPrepared()
	tr.await("end to the moves", func() string {
		for _, m := range tr.up() {
			if moving := m.node().Relocating(); len(moving) > 0 {
				return fmt.Sprintf("%s has %+v", moving[0], moving[0].Placement())
			}
		}
		return ""
	})
	var queues []string
	for _, f := range flows {
		queues = append(queues, f.queue)
		if f.next != "" {
			queues = append(queues, f.next)
		}
	}
	parked := tr.parked("poison")
	held, err := tr.other().connect().takeAll(queues...)
	tr.must(err)
	dropped := tr.checkDrops()
	for _, f := range flows {
		places := slices.Concat(held[f.queue], held[f.next])
		if f.queue == "poison" {
			places = append(places, parked...)
		}
		tr.account(f.queue, tr.confirmed[f.queue], places, tr.acked[f.queue], dropped[f.queue])
		if f.ordered {
			tr.checkOrder(f.queue, held[f.queue])
		}
	}
	tr.checkFailures(held[wronglyFailed], parked)
	tr.checkCommits(slices.Concat(held["shipped"], held["refunded"]))
	tr.checkTransactions(held)
	tr.checkFlags(held["work"])
	tr.checkOffsets(held["stream"])
	tr.checkDuplicates(idsOf(held["unique"]))
	tr.checkLimit(held["full"])
	tr.checkTopic()
	tr.checkKafkaTransactions()
	if len(tr.confirmed["ledger"]) == 0 || len(tr.confirmed["debit"]) == 0 || len(held["shipped"]) == 0 || len(tr.acked["careful"]) == 0 {
		tr.t.Error("too little was confirmed to prove anything")
	}
	tr.note("%d messages were confirmed, and %d transactions; %d were shipped, %d parked, and dropped as asked: %v",
		len(tr.confirmed["ledger"]), len(tr.confirmed["debit"]), len(held["shipped"]), len(parked), dropped)
}

// awaitPrepared waits for up to a minute and a half for the acks that a commit had prepared when its node died.
func (tr *traffic) awaitPrepared() {
	b := tr.other().broker()
	unsettled := func(queue string) bool {
		state, _ := b.InspectNow(b.Catalog().Queue(broker.DefaultVhost, queue))
		return state.Away || state.Unacked > 0
	}
	for began := time.Now(); time.Since(began) < 90*time.Second && (unsettled("orders") || unsettled("returns")); {
		time.Sleep(time.Second)
	}
}

func (tr *traffic) parked(queue string) (parked []delivery) {
	owner, err := asOwner(tr.other().broker())
	tr.must(err)
	for glance := (inspect.PeekQuery{State: apitypes.Parked, Limit: 100, Truncate: 1 << 20}); ; {
		page, err := inspect.Peek(owner, queue, glance)
		tr.must(err)
		for _, m := range page.Messages {
			body := []byte(m.Payload)
			if m.Encoding == "base64" {
				body, err = base64.StdEncoding.DecodeString(m.Payload)
				tr.must(err)
			}
			parked = append(parked, identify(body))
		}
		glance.After = page.Next
		if page.Next == "" {
			return parked
		}
	}
}

// checkDrops goes through what every process has counted, and sums by queue the drops that were asked for.
// One that a leader counted and could not commit is counted again by the next.
func (tr *traffic) checkDrops() map[string]int {
	tr.world.mu.Lock()
	defer tr.world.mu.Unlock()
	asked := map[string]int{}
	for _, ledger := range tr.drops {
		for _, tally := range ledger.Tallies([]string{broker.DefaultVhost}, func(*drops.Tally) bool { return true }) {
			switch {
			case strings.HasPrefix(tally.Name, brief) && tally.Cause == drops.QueueDeleted:
			case slices.Contains(flowOf(tally.Name).drops, tally.Cause):
				asked[tally.Name] += int(tally.Count)
			default:
				tr.t.Errorf("%q dropped %d messages for a cause that nobody asked for: %v", tally.Name, tally.Count, tally.Cause)
			}
		}
	}
	return asked
}

// account compares a queue's confirmed messages with those found in all the places where they may be.
func (tr *traffic) account(queue string, confirmed []id, got []delivery, acked map[id]bool, dropped int) {
	found := map[id]bool{}
	var altered, repeated, missing []id
	for _, d := range got {
		if !d.intact {
			altered = append(altered, d.id)
		}
		if found[d.id] {
			repeated = append(repeated, d.id)
		}
		found[d.id] = true
	}
	for _, i := range confirmed {
		if !found[i] && !acked[i] {
			missing = append(missing, i)
		}
	}
	tr.wantNone(altered, "of %s were altered", queue)
	tr.wantNone(repeated, "of %s are there twice", queue)
	if len(missing) > dropped {
		tr.wantNone(missing, "of %s are missing, of %d confirmed and with %d drops counted", queue, len(confirmed), dropped)
	}
}

func (tr *traffic) wantNone(ids []id, format string, args ...any) {
	tr.t.Helper()
	if len(ids) > 0 {
		tr.t.Errorf("%d messages %s: %v", len(ids), fmt.Sprintf(format, args...), ids[:min(len(ids), 10)])
	}
}

// checkFailures requires that only the deliveries that a consumer requeued have counted as failed.
func (tr *traffic) checkFailures(deadLetters, parked []delivery) {
	const defaultLimit = 20
	tr.wantNone(idsOf(deadLetters), "were dead-lettered, though no consumer failed them")
	early := slices.DeleteFunc(idsOf(parked), func(i id) bool { return tr.rejected[i] > defaultLimit })
	tr.wantNone(early, "were parked before they had been rejected past the limit")
}

// checkCommits requires a published message for each commit-ok, and none for a commit that was refused. One that got no
// response may have gone either way.
func (tr *traffic) checkCommits(got []delivery) {
	shipped := map[id]int{}
	for _, d := range got {
		shipped[d.id]++
	}
	var tooFew, tooMany []id
	for i, answers := range tr.commits {
		var least, most int
		for _, err := range answers {
			if err == nil {
				least++
			}
			if !closedWith(err, amqpwire.PreconditionFailed) {
				most++
			}
		}
		if shipped[i] < least {
			tooFew = append(tooFew, i)
		} else if shipped[i] > most {
			tooMany = append(tooMany, i)
		}
	}
	tr.wantNone(tooFew, "got more commit-oks than were shipped")
	tr.wantNone(tooMany, "were shipped by a commit that was refused")
}

func (tr *traffic) checkTransactions(held map[string][]delivery) {
	byID := func(a, b id) int { return int(a.publisher)<<32 + int(a.number) - int(b.publisher)<<32 - int(b.number) }
	debits, credits := slices.Values(idsOf(held["debit"])), slices.Values(idsOf(held["credit"]))
	if !slices.Equal(slices.SortedFunc(debits, byID), slices.SortedFunc(credits, byID)) {
		tr.t.Errorf("transactions left %d debits and %d credits, or not the same", len(held["debit"]), len(held["credit"]))
	}
}

func (tr *traffic) checkFlags(left []delivery) {
	tr.noteFresh(left)
	for i, times := range tr.fresh {
		if times > 1 {
			tr.t.Errorf("%v was delivered %d times without being marked as redelivered", i, times)
		}
	}
}

func (tr *traffic) checkOffsets(stream []delivery) {
	for i, d := range stream {
		if before, seen := tr.offsets[uint64(i)]; d.offset != uint64(i) || seen && before != d.id {
			tr.t.Fatalf("the stream's message %d is %v at offset %d, and had been %v", i, d.id, d.offset, before)
		}
	}
}

func (tr *traffic) checkDuplicates(held []id) {
	for key, offers := range tr.offered {
		kept, confirmed := 0, false
		for i, answered := range offers {
			confirmed = confirmed || answered
			if slices.Contains(held, i) {
				kept++
			}
		}
		if kept > 1 || kept == 0 && confirmed {
			tr.t.Errorf("%d messages with the de-duplication id %d were kept", kept, key)
		}
	}
}

func (tr *traffic) checkOrder(queue string, got []delivery) {
	last := map[uint32]uint32{}
	for _, d := range got {
		if d.number < last[d.publisher] {
			tr.t.Errorf("%s has %v after %d", queue, d.id, last[d.publisher])
			return
		}
		last[d.publisher] = d.number
	}
}
