package broker_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The model is what a client may conclude from the broker's responses. Each step does something at
// random and checks every delivery against it. An error from a step means that the power is off.
type model struct {
	t      *testing.T
	rng    *rand.Rand
	user   *user
	names  []string
	queues map[string]*modelQueue
	lastID uint64

	unconfirmed []*copyOf
	unsynced    []*copyOf // acked
	openTx      []txEffect
	openMoves   [][]txEffect
}

type modelQueue struct {
	spec     catalog.QueueSpec
	quorum   bool
	stream   bool
	first    uint64 // a stream's first offset, as last seen
	governed uint64 // and the offset below which an earlier policy may have taken anything
	doubtful bool   // a declare or a delete was not answered
	gone     bool
	messages []*copyOf
}

// copyOf is one message in one queue.
type copyOf struct {
	id         uint64
	time       int64
	weight     int64 // as it is stored
	persistent bool
	confirmed  bool
	delivered  bool
	held       *shard.Receipt
	acked      bool // the ack was sent
	forgotten  bool // and is known to be on disk
	survived   bool // the last restart
}

// A txEffect is a message that an unanswered commit, or move, would have added or removed.
type txEffect struct {
	message *copyOf
	adds    bool
}

const everywhere = "amq.fanout"

func newModel(t *testing.T, rng *rand.Rand, names ...string) *model {
	return &model{t: t, rng: rng, names: names, queues: map[string]*modelQueue{}}
}

func (m *model) step() error {
	name := m.names[m.rng.IntN(len(m.names))]
	q := m.queues[name]
	if q == nil || q.gone {
		return m.declare(name)
	}
	switch roll := m.rng.IntN(100); {
	case roll < 38:
		m.publish(name)
		m.user.Submit(&m.user.batch)
		return nil
	case roll < 44:
		return m.confirm()
	case name == "fickle" && roll < 48:
		return m.retain(q)
	case q.stream && roll < 63:
		return m.replay(q)
	case q.stream && roll == 98:
		time.Sleep(time.Duration(m.rng.IntN(1200)) * time.Millisecond) // which may be long enough to empty one
		return m.user.broker.Context().Err()
	case roll < 47:
		return m.peek(q)
	case roll < 51:
		return m.transfer(q)
	case roll < 60:
		return m.consume(q)
	case roll < 63:
		return m.get(q)
	case roll < 78:
		m.settle(q)
		m.user.Submit(&m.user.batch)
		return nil
	case roll < 82:
		return m.sync()
	case roll < 88:
		return m.transact(q)
	case roll < 98:
		time.Sleep(time.Duration(m.rng.IntN(4)) * tiny.Tick)
		return m.user.broker.Context().Err()
	case roll < 99:
		return m.purge(q)
	}
	return m.delete(q)
}

func (m *model) declare(name string) error {
	q := &modelQueue{spec: catalog.QueueSpec{Name: name, Durable: name != "volatile"}, quorum: name == "quorum", doubtful: true}
	if q.quorum {
		q.spec.Arguments = fieldtable.Table(nil).With("x-queue-type", fieldtable.Text("quorum")).With("x-delivery-limit", fieldtable.Int32(-1))
	}
	if arguments, ok := modelStreams[name]; ok {
		q.spec.Arguments, q.stream = arguments, true
	}
	m.queues[name] = q
	if _, _, err := m.user.DeclareQueue(q.spec); err != nil {
		return err
	}
	err := m.user.Bind(catalog.Binding{Source: everywhere, Destination: name})
	q.doubtful = err != nil
	return err
}

func (m *model) delete(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	q.doubtful = true
	count, err := m.user.DeleteQueue(q.spec.Name, false, false)
	if err != nil {
		return err
	}
	if !q.stream {
		m.expectCount("delete", count, q)
	}
	*q = modelQueue{spec: q.spec, gone: true}
	return nil
}

func (m *model) expectCount(what string, count int, q *modelQueue) {
	if want := len(q.ready()); count != want {
		m.t.Fatalf("%s of %s counted %d messages, want %d", what, q.spec.Name, count, want)
	}
}

// publish adds some messages to the user's batch, and returns their copies.
func (m *model) publish(name string) (added []*copyOf) {
	exchange, targets := "", []*modelQueue{m.queues[name]}
	if m.rng.IntN(3) == 0 {
		exchange, targets = everywhere, slices.Collect(maps.Values(m.queues))
	}
	transients := []int{0, 0, 30, 100}[m.rng.IntN(4)]
	for range 1 + m.rng.IntN(8) {
		size := 8 + m.rng.IntN([]int{20, 20, 200, 1500}[m.rng.IntN(4)])
		if m.rng.IntN(400) == 0 {
			size += shard.LargeMessage
		}
		m.lastID++
		persistent := m.rng.IntN(100) >= transients
		must(m.t, m.user.publish(exchange, name, bodyOf(m.lastID, size), persistent))
		weight := int64(16 + len(exchange) + len(name) + len("\x00\x00") + size) // as docs/streams.md says
		for _, q := range targets {
			if !q.gone {
				c := &copyOf{id: m.lastID, time: time.Now().UnixMilli(), weight: weight}
				c.persistent = q.spec.Durable && (persistent || q.quorum || q.stream)
				q.messages, added = append(q.messages, c), append(added, c)
			}
		}
	}
	m.unconfirmed = append(m.unconfirmed, added...)
	return added
}

func (m *model) confirm() error {
	if err := m.user.flush(); err != nil {
		return err
	}
	for _, c := range m.unconfirmed {
		c.confirmed = true
	}
	m.unconfirmed = nil
	return nil
}

func (m *model) sync() error {
	if err := m.user.Sync(); err != nil {
		return err
	}
	for _, c := range m.unsynced {
		c.forgotten = true
	}
	m.unsynced = nil
	return nil
}

func (q *modelQueue) ready() []*copyOf {
	return slices.DeleteFunc(slices.Clone(q.messages), func(c *copyOf) bool { return c.held != nil || c.acked })
}

// deliver checks that deliveries are the queue's first ready messages.
func (m *model) deliver(q *modelQueue, got []delivery, autoAck bool) {
	ready := q.ready()
	for i, d := range got {
		c := ready[i]
		switch {
		case d.id != c.id || !d.intact:
			m.t.Fatalf("%s delivered message %d (intact: %v), want %d", q.spec.Name, d.id, d.intact, c.id)
		case c.delivered && !d.redelivered:
			m.t.Fatalf("%s delivered message %d again, unflagged", q.spec.Name, d.id)
		case d.redelivered && !c.delivered && !c.survived:
			m.t.Fatalf("%s flagged message %d on its first delivery, with no restart to excuse it", q.spec.Name, d.id)
		}
		c.delivered = true
		if autoAck {
			m.ack(c)
		} else {
			c.held = &d.receipt
		}
	}
}

func (m *model) ack(c *copyOf) {
	c.acked = true
	m.unsynced = append(m.unsynced, c)
}

func (m *model) consume(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	subscription := shard.Subscription{AutoAck: m.rng.IntN(4) == 0}
	n := min(1+m.rng.IntN(60), len(q.ready()))
	if !subscription.AutoAck {
		subscription.Prefetch = n
	}
	got, err := m.user.take(q.spec.Name, n, subscription)
	m.deliver(q, got, subscription.AutoAck)
	return err
}

func (m *model) get(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	autoAck := m.rng.IntN(2) == 0
	got, found, err := m.user.get(q.spec.Name, autoAck)
	if err == nil && found != (len(q.ready()) > 0) {
		m.t.Fatalf("get from %s found a message: %v, with %d ready", q.spec.Name, found, len(q.ready()))
	}
	if found {
		m.deliver(q, []delivery{got}, autoAck)
	}
	return err
}

// settle acks most of what is held, requeues some and sits on the rest, which leaves packs sparse.
func (m *model) settle(q *modelQueue) (acked []*copyOf) {
	for _, i := range m.rng.Perm(len(q.messages)) {
		c := q.messages[i]
		if c.held == nil || c.id%16 == 0 && m.rng.IntN(8) > 0 {
			continue
		}
		requeue := m.rng.IntN(8) == 0
		m.user.Settle(&m.user.batch, *c.held, map[bool]shard.Outcome{true: shard.Returned}[requeue])
		c.held = nil
		if !requeue {
			m.ack(c)
			acked = append(acked, c)
		}
	}
	return acked
}

func (m *model) transact(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	added, acked := m.publish(q.spec.Name), m.settle(q)
	for _, c := range added {
		m.openTx = append(m.openTx, txEffect{c, true})
	}
	for _, c := range acked {
		m.openTx = append(m.openTx, txEffect{c, false})
	}
	if _, err := m.user.Commit(&m.user.batch); err != nil {
		return err
	}
	for _, c := range added {
		c.confirmed = true
	}
	for _, c := range acked {
		c.forgotten = true
	}
	m.openTx = nil
	return nil
}

func (m *model) purge(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	ready := q.ready()
	count, err := m.user.Purge(q.spec.Name)
	if err == nil {
		m.expectCount("purge", count, q)
	}
	for _, c := range ready {
		c.acked, c.forgotten = true, err == nil
	}
	return err
}

// inspect holds a recovered broker to the model, and then makes the model what was recovered.
// It reads a copy of the disk, since reading changes what is flagged as redelivered.
func (m *model) inspect(recovered *rig, _ bool) {
	for _, q := range m.queues {
		for _, c := range q.messages {
			c.survived = false
		}
		_, counts, err := recovered.DeclareQueue(catalog.QueueSpec{Name: q.spec.Name, Passive: true})
		missing := refusal.Is(err, refusal.NotFound)
		switch {
		case err != nil && !missing:
			m.t.Fatal(err)
		case missing && q.spec.Durable && !q.gone && !q.doubtful:
			m.t.Fatalf("queue %s was lost", q.spec.Name)
		case !missing && (q.gone || !q.spec.Durable):
			m.t.Fatalf("queue %s came back", q.spec.Name)
		case missing:
			*q = modelQueue{spec: q.spec, gone: true}
			continue
		case q.stream:
			must(m.t, q.recoverStream(recovered))
			continue
		}
		got, err := recovered.take(q.spec.Name, counts.Ready, shard.Subscription{AutoAck: true})
		must(m.t, errors.Join(err, q.recover(got)))
	}
	for _, effects := range append(m.openMoves, m.openTx) {
		outcomes := map[bool]int{}
		for _, effect := range effects {
			if effect.message.persistent {
				outcomes[effect.message.survived == effect.adds]++
			}
		}
		if len(outcomes) > 1 {
			m.t.Fatalf("of the effects of a transaction or a move, %d survived and %d did not", outcomes[true], outcomes[false])
		}
	}
	m.unconfirmed, m.unsynced, m.openTx, m.openMoves = nil, nil, nil, nil
}

func (q *modelQueue) recover(got []delivery) error {
	var kept []*copyOf
	for _, c := range q.messages {
		c.survived = len(got) > 0 && got[0].id == c.id
		var fault string
		switch {
		case !c.survived && c.persistent && (c.confirmed || c.delivered) && !c.acked:
			fault = "was lost, or is out of order"
		case !c.survived:
			continue
		case !c.persistent:
			fault = "was transient, and survived"
		case c.forgotten:
			fault = "was durably acked, and came back"
		case !got[0].intact:
			fault = "was altered"
		case c.delivered && !got[0].redelivered:
			fault = "was delivered before, and is not flagged"
		}
		if fault != "" {
			return fmt.Errorf("message %d of %s %s", c.id, q.spec.Name, fault)
		}
		c.confirmed, c.held, c.acked = true, nil, false
		kept, got = append(kept, c), got[1:]
	}
	if len(got) > 0 {
		return fmt.Errorf("message %d of %s is a stranger, a repeat or out of order", got[0].id, q.spec.Name)
	}
	q.messages = kept
	return nil
}

// resume goes on with a broker that was recovered from the disk that inspect saw.
func (m *model) resume(u *user) error {
	m.user = u
	for name, q := range m.queues {
		if q.doubtful {
			if err := u.Bind(catalog.Binding{Source: everywhere, Destination: name}); err != nil {
				return err
			}
			q.doubtful = false
		}
	}
	return nil
}
