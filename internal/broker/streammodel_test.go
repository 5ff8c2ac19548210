package broker_test

import (
	"fmt"
	"math"
	"slices"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// In the model a stream keeps every message that it ever had, so that an index is an offset.

func streamArgs(pairs ...any) fieldtable.Table {
	return args(append(pairs, "x-queue-type", "stream")...)
}

var modelStreams = map[string]fieldtable.Table{
	"endless": streamArgs(),
	"short":   streamArgs("x-max-length-bytes", 20_000),
	"brief":   streamArgs("x-max-age", "1s", "x-stream-max-segment-size-bytes", 600),
	"fickle":  streamArgs(),
}

var fickleRetentions = []fieldtable.Table{
	nil, args("max-length-bytes", 3000), args("max-age", "1s"), args("max-length-bytes", 20_000, "stream-max-segment-size-bytes", 200),
}

// retain changes a stream's retention by policy.
func (m *model) retain(q *modelQueue) error {
	q.governed = uint64(len(q.messages))
	err := m.user.govern(q.spec.Name, fickleRetentions[m.rng.IntN(len(fickleRetentions))])
	if refusal.Is(err, refusal.NotFound) {
		return nil
	}
	return err
}

// read returns what a consumer of a stream is sent before everything comes to rest.
func (u *user) read(stream string, cursor shard.Cursor, room int) ([]delivery, error) {
	in := &inbox{room: room, full: make(chan struct{})}
	cancel, err := u.Consume(stream, shard.Subscription{Cursor: &cursor, AutoAck: true}, in)
	if err != nil {
		return nil, err
	}
	synctest.Wait()
	if err := cancel(); err != nil {
		return nil, err
	}
	return in.got, u.broker.Context().Err()
}

func (u *user) state(name string) (shard.QueueState, *backlog.Retention) {
	q, err := u.ReadQueue(name)
	if err != nil {
		panic(err)
	}
	state, _ := u.broker.Inspect(q)
	return state, q.Settings().Stream
}

// replay reads a stream from somewhere.
func (m *model) replay(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	start, room := m.rng.IntN(len(q.messages)+1), 1+m.rng.IntN(60)
	cursor := shard.Cursor{Start: shard.AtOffset, Offset: uint64(start)}
	if start < len(q.messages) && m.rng.IntN(2) == 0 {
		cursor = shard.Cursor{Start: shard.AtTime, Time: q.messages[start].time}
		start = slices.IndexFunc(q.messages, func(c *copyOf) bool { return c.time >= cursor.Time })
	}
	got, err := m.user.read(q.spec.Name, cursor, room)
	if err != nil {
		return err
	}
	state, retention := m.user.state(q.spec.Name)
	must(m.t, q.checkReading(got, uint64(start), room, state))
	must(m.t, q.checkRetention(state, retention))
	q.first = state.FirstOffset
	return nil
}

// checkReading wants every message from an offset on, but for those that retention has taken.
func (q *modelQueue) checkReading(got []delivery, next uint64, room int, after shard.QueueState) error {
	if after.NextOffset != uint64(len(q.messages)) {
		return fmt.Errorf("the next offset of %s is %d, want %d", q.spec.Name, after.NextOffset, len(q.messages))
	}
	for _, d := range got {
		if d.offset < next || d.offset > max(next, after.FirstOffset) || d.id != q.messages[d.offset].id || !d.intact || d.redelivered {
			return fmt.Errorf("%s gave %+v, when offset %d was due", q.spec.Name, d, next)
		}
		next = d.offset + 1
	}
	if len(got) < room && max(next, after.FirstOffset) != after.NextOffset {
		return fmt.Errorf("a consumer of %s stopped at %d of %d", q.spec.Name, next, after.NextOffset)
	}
	return nil
}

// checkRetention wants a limit to account for whatever is gone, and nothing to come back.
func (q *modelQueue) checkRetention(state shard.QueueState, r *backlog.Retention) error {
	var weight int64
	for _, c := range q.messages[state.FirstOffset:] {
		weight += c.weight
	}
	switch first := state.FirstOffset; {
	case first < q.first:
		return fmt.Errorf("the first offset of %s went back from %d to %d", q.spec.Name, q.first, first)
	case state.Bytes < weight || state.Bytes > weight+int64(tiny.Block):
		return fmt.Errorf("%s counts %d bytes, and has %d", q.spec.Name, state.Bytes, weight)
	case first <= q.governed,
		r.MaxBytes != backlog.Unlimited && weight >= r.MaxBytes,
		r.MaxAge != backlog.Unlimited && time.Now().UnixMilli()-q.messages[first-1].time > r.MaxAge:
		return nil
	}
	return fmt.Errorf("%s dropped offset %d too soon", q.spec.Name, state.FirstOffset-1)
}

// recoverStream is recover for a stream, which may lose only an unconfirmed end.
func (q *modelQueue) recoverStream(recovered *rig) error {
	got, err := recovered.read(q.spec.Name, shard.Cursor{Start: shard.AtOffset}, math.MaxInt)
	if err != nil {
		return err
	}
	state, retention := recovered.state(q.spec.Name)
	next := min(int(state.NextOffset), len(q.messages))
	if slices.ContainsFunc(q.messages[next:], func(c *copyOf) bool { return c.confirmed }) {
		return fmt.Errorf("%s has lost a confirmed message, from offset %d on", q.spec.Name, next)
	}
	q.messages = q.messages[:next]
	for _, c := range q.messages {
		c.survived, c.confirmed = true, true
	}
	if err := q.checkReading(got, 0, math.MaxInt, state); err != nil {
		return err
	}
	return q.checkRetention(state, retention)
}
