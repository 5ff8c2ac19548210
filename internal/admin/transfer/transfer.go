package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Action is what a transfer does with each message.
type Action string

// The actions.
const (
	// Replay sends a dead letter back to the queue that it last died in, with the exchange and the
	// routing key that it had there. A parked message goes back to its own queue.
	Replay Action = "replay"
	// Move puts a message in another queue, as it is.
	Move   Action = "move"
	Delete Action = "delete"
)

const (
	// MaxChosen bounds the ids of a selection, since each may cost the reading of a block.
	MaxChosen   = 1000
	reportEvery = 100 * time.Millisecond
)

// A Transfer replays, moves or deletes some of a queue's messages, a block at a time. It keeps to those that were
// there at its start, so it ends even if what it replays keeps dying.
type Transfer struct {
	*broker.Client
	action Action
	chosen apitypes.Selection
	grep   inspect.Search
	ids    []message.LocalID
	from   *catalog.Queue
	scan   *shard.Scan   // nil if another node serves it
	dryRun *shard.DryRun // nil unless it is one

	report       apitypes.Transfer
	destinations map[string]*destination
	skipped      map[apitypes.Share]int
	unchosen     int // left out by grep or time
	batch        broker.Batch
	resender     broker.Resender
	// awaitErr is set once a wait for the shards has failed, so that some of what is counted may not have happened.
	awaitErr error

	// Scratch.
	going     []shard.BrowsedMessage
	to        []*destination
	withdrawn []withdrawal
	extras    message.Extras
}

// Plan checks a transfer, and changes nothing. Unless it returns an error, Run must follow.
func Plan(c *broker.Client, action Action, queue string, chosen apitypes.Selection) (*Transfer, error) {
	from, err := c.ReadQueue(queue)
	if err != nil {
		return nil, err
	}
	return plan(c, action, from, chosen)
}

// PlanDelayedDeletion is Plan for deleting messages that an x-delayed-message exchange holds.
func PlanDelayedDeletion(c *broker.Client, exchange string, chosen apitypes.Selection) (*Transfer, error) {
	from, err := c.ReadDelayed(exchange)
	if err != nil {
		return nil, err
	}
	chosen.State = cmp.Or(chosen.State, apitypes.Scheduled)
	return plan(c, Delete, from, chosen)
}

func plan(c *broker.Client, action Action, from *catalog.Queue, chosen apitypes.Selection) (_ *Transfer, err error) {
	t := &Transfer{
		Client: c, from: from, action: action, chosen: chosen,
		report:       apitypes.Transfer{DryRun: chosen.DryRun, Started: time.Now().UnixMilli()},
		destinations: map[string]*destination{}, skipped: map[apitypes.Share]int{},
	}
	if err := t.checkAccess(); err != nil {
		return nil, err
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	t.grep, err = inspect.NewSearch(chosen.Grep)
	if err := cmp.Or(err, t.parseIDs()); err != nil {
		return nil, err
	}
	err = t.beginScan()
	if errors.Is(err, shard.ErrElsewhere) {
		return t, nil
	}
	return t, broker.QueueError(t.from, err)
}

func (t *Transfer) checkAccess() error {
	if t.from.Delays {
		return t.CheckDiscardDelayed(t.from.Name)
	}
	return t.CheckRead(t.from.Name)
}

func (t *Transfer) check() error {
	invalid := func(format string, args ...any) error { return refusal.New(refusal.Precondition, format, args...) }
	switch s := &t.chosen; {
	case t.from.Settings().Stream != nil:
		return refusal.New(refusal.Unsupported, "%s is a stream, which only retention takes messages from", t.from)
	case !s.All && len(s.IDs) == 0 && s.Grep == "":
		return invalid("no message is chosen: give ids, or grep, or all")
	case len(s.IDs) > MaxChosen:
		return invalid("%d ids are given, and at most %d may be", len(s.IDs), MaxChosen)
	case t.from.Delays && s.State != apitypes.Scheduled:
		return invalid("the state is '%.32s', but all that an exchange holds is scheduled", s.State)
	case s.State != "" && s.State != apitypes.Ready && s.State != apitypes.Scheduled && s.State != apitypes.Parked:
		return invalid("the state is '%.32s', but it must be ready, scheduled or parked: an unacked message is its consumer's", s.State)
	case s.Limit < 0:
		return invalid("the limit is %d, but must not be negative", s.Limit)
	case t.action != Move && s.To != "":
		return invalid("only a move takes a queue to go to")
	case t.action == Move && s.To == "":
		return invalid("a move needs the queue to go to")
	case t.action == Move:
		if _, err := t.findTarget(s.To); err != nil {
			return err
		}
	}
	return t.checkAlarm()
}

func (t *Transfer) checkAlarm() error {
	if t.action == Delete || t.chosen.DryRun {
		return nil
	}
	return t.Broker().AwaitAdmission(broker.Refuse)
}

func (t *Transfer) parseIDs() error {
	for _, text := range t.chosen.IDs {
		id, err := inspect.ParseID(text)
		if err != nil {
			return err
		}
		t.ids = append(t.ids, id)
	}
	return nil
}

// confirms reports whether the transfer keeps to what a dry run has counted.
func (t *Transfer) confirms() bool { return t.chosen.Before != 0 && !t.chosen.DryRun }

func (t *Transfer) beginScan() (err error) {
	s := t.Broker().Serving(t.from)
	if s == nil {
		return shard.ErrElsewhere
	}
	state, _ := inspect.ParseState(t.chosen.State)
	ids := slices.Compact(slices.Sorted(slices.Values(t.chosen.IDs)))
	choice := fmt.Sprintf("%d %q %q", state, t.chosen.Grep, ids)
	switch {
	case t.confirms():
		t.scan, err = s.ScanCounted(t.from.ID, t.chosen.Before, choice)
	case t.ids != nil:
		t.scan, err = s.ScanIDs(t.from.ID, t.ids)
	default:
		t.scan, err = s.ScanAll(t.from.ID, state)
	}
	if errors.Is(err, shard.ErrNoDryRun) {
		return refusal.New(refusal.Precondition, "no dry run of these messages that started at %d is known, so nothing was done: "+
			"one is forgotten after an hour, a restart or a change of leader. Repeat the dry run", t.chosen.Before)
	}
	if err != nil {
		return err
	}
	t.report.Total = t.scan.Total
	if t.chosen.DryRun {
		t.dryRun = t.scan.BeginDryRun(choice)
		t.report.Started = t.dryRun.Started
	}
	return nil
}

// Run carries the transfer out, or as much of it as comes before an error or the end of ctx. Whatever
// a report counts, whether it is passed to progress or returned, is on disk.
func (t *Transfer) Run(ctx context.Context, progress func(apitypes.Transfer)) (apitypes.Transfer, error) {
	if t.scan == nil {
		return t.delegate(ctx, progress)
	}
	defer t.scan.Close()
	var err error
	var block []shard.BrowsedMessage
	certain, reported := t.summary(), time.Now()
	for more := true; more && err == nil && !t.limitReached(0); {
		block, more, err = t.scan.Next(block[:0])
		if err == nil {
			err = cmp.Or(t.handle(block), t.awaitErr, ctx.Err())
		}
		if err == nil && time.Since(reported) >= reportEvery {
			err = t.await()
			if err == nil {
				certain = t.summary()
				progress(certain)
			}
			reported = time.Now()
		}
	}
	if err == nil && !t.limitReached(0) && (t.ids != nil || t.confirms()) {
		t.skipMissing()
	}
	if t.await() == nil {
		certain = t.summary()
	}
	return finished(certain, broker.QueueError(t.from, cmp.Or(err, t.awaitErr)))
}

// skipMissing accounts for the messages that were named by id or by a dry run, and were not found.
func (t *Transfer) skipMissing() {
	missing := t.report.Total - t.report.Count - t.unchosen
	for _, n := range t.skipped {
		missing -= n
	}
	t.skipGone(missing)
}

func finished(report apitypes.Transfer, err error) (apitypes.Transfer, error) {
	report.Done = true
	if err != nil {
		report.Error = err.Error()
	}
	return report, err
}

// await returns once all that is counted is on disk and in its queues.
func (t *Transfer) await() error {
	if t.awaitErr == nil {
		t.awaitErr = cmp.Or(t.Await(), t.Sync())
		t.countReturned()
	}
	return t.awaitErr
}

// limitReached reports whether the limit would be reached with so many more.
func (t *Transfer) limitReached(more int) bool {
	return t.chosen.Limit > 0 && t.report.Count+more >= t.chosen.Limit
}

// handle transfers those of a block's messages that are chosen and have somewhere to go.
func (t *Transfer) handle(block []shard.BrowsedMessage) error {
	// Queues and permissions may have changed.
	if err := t.checkAccess(); err != nil {
		return err
	}
	for _, d := range t.destinations {
		d.checked = false
	}
	for len(block) > 0 && !t.limitReached(0) {
		going, to := t.going[:0], t.to[:0]
		for ; len(block) > 0 && !t.limitReached(len(going)); block = block[1:] {
			t.report.Scanned++
			if !t.chooses(&block[0]) {
				continue
			}
			if d, ok := t.destinationOf(&block[0]); ok {
				going, to = append(going, block[0]), append(to, d)
			}
		}
		t.going, t.to = going, to
		if t.chosen.DryRun {
			t.countDryRun(going, to)
		} else if err := t.execute(going, to); err != nil {
			return err
		}
	}
	return nil
}

func (t *Transfer) chooses(seen *shard.BrowsedMessage) bool {
	if t.confirms() {
		return true
	}
	chosen := (t.chosen.Before == 0 || seen.Message.Time() <= t.chosen.Before) && t.grep.Finds(seen.Message)
	if !chosen {
		t.unchosen++
	}
	return chosen
}

// The reasons for skipping a message that name no queue.
const (
	gone         = "no longer waiting in the queue"
	routedOn     = "no longer waiting in the exchange"
	noDeadLetter = "not dead-lettered by this broker, so there is no queue to go back to"
)

func (t *Transfer) skipGone(n int) {
	if t.from.Delays {
		t.skip("", routedOn, n)
	} else {
		t.skip("", gone, n)
	}
}

func (t *Transfer) skip(queue, reason string, n int) {
	if n > 0 {
		t.skipped[apitypes.Share{Queue: queue, Reason: reason}] += n
	}
}

func (t *Transfer) summary() apitypes.Transfer {
	report := t.report
	report.Targets, report.Skipped = []apitypes.Share{}, []apitypes.Share{}
	report.Total = max(report.Total, report.Scanned) // consumers may have given some back
	for _, name := range slices.Sorted(maps.Keys(t.destinations)) {
		if d := t.destinations[name]; d.count > 0 {
			report.Targets = append(report.Targets, apitypes.Share{Queue: name, Count: d.count})
		}
	}
	for share, count := range t.skipped {
		share.Count = count
		report.Skipped = append(report.Skipped, share)
	}
	slices.SortFunc(report.Skipped, func(a, b apitypes.Share) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Reason, b.Reason)) })
	return report
}

// Abandon ends a transfer that will not be run.
func (t *Transfer) Abandon() {
	if t.scan != nil {
		t.scan.Close()
	}
}
