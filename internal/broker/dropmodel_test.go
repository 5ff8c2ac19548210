package broker_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A dropModel uses queues that have no dead-letter exchange. Each confirmed message must be acked, in its queue,
// parked there, or counted as dropped. The counts are of every life, since a node forgets them.
type dropModel struct {
	t       *testing.T
	rng     *rand.Rand
	user    *user
	lastID  uint64
	owed    map[string]map[uint64]bool // by queue, those that are confirmed and not acked
	ledgers []*drops.Ledger
}

// A droppingQueue loses messages in one way, which its consumer's outcome may have to bring about.
type droppingQueue struct {
	name      string
	arguments fieldtable.Table
	outcome   shard.Outcome
	asked     []drops.Cause
}

var droppingQueues = []droppingQueue{
	{"capped", args("x-max-length", maxLength), shard.Returned, []drops.Cause{drops.Overflow}},
	{"fleeting", args("x-message-ttl", queueTTL), shard.Returned, []drops.Cause{drops.Expired}},
	{"choosy", nil, shard.Rejected, []drops.Cause{drops.Rejected}},
	{"limited", args("x-queue-type", "quorum", "x-delivery-limit", deliveryLimit), shard.Failed, []drops.Cause{drops.DeliveryLimit}},
	{"purged", nil, shard.Returned, []drops.Cause{drops.Purged}},
	{"default", args("x-queue-type", "quorum"), shard.Failed, nil},
}

func newDropModel(t *testing.T, rng *rand.Rand) workload {
	m := &dropModel{t: t, rng: rng, owed: map[string]map[uint64]bool{}}
	for _, q := range droppingQueues {
		m.owed[q.name] = map[uint64]bool{}
	}
	return m
}

func (m *dropModel) resume(u *user) error {
	m.user, m.ledgers = u, append(m.ledgers, u.broker.Discarded())
	return declareDropping(u)
}

func declareDropping(u *user) error {
	for _, q := range droppingQueues {
		if _, _, err := u.DeclareQueue(catalog.QueueSpec{Name: q.name, Durable: true, Arguments: q.arguments}); err != nil {
			return err
		}
	}
	return nil
}

func (m *dropModel) step() error {
	q := droppingQueues[m.rng.IntN(len(droppingQueues))]
	switch roll := m.rng.IntN(100); {
	case roll < 35:
		return m.publish(q.name)
	case roll < 55:
		return m.settle(q.name, shard.Acked, 3)
	case roll < 60 && q.name == "purged":
		_, err := m.user.Purge(q.name)
		return err
	case roll < 90 && q.name == "default":
		return m.settle(q.name, q.outcome, 40)
	case roll < 90:
		return m.settle(q.name, q.outcome, 5)
	}
	time.Sleep(time.Duration(m.rng.IntN(300)) * time.Millisecond)
	return m.user.broker.Context().Err()
}

func (m *dropModel) publish(queue string) error {
	first := m.lastID + 1
	for range 1 + m.rng.IntN(5) {
		m.lastID++
		must(m.t, m.user.publish("", queue, bodyOf(m.lastID, 8+m.rng.IntN(600)), true))
	}
	if err := m.user.flush(); err != nil {
		return err
	}
	for id := first; id <= m.lastID; id++ {
		m.owed[queue][id] = true
	}
	return nil
}

func (m *dropModel) settle(queue string, outcome shard.Outcome, most int) error {
	for range m.rng.IntN(most + 1) {
		d, found, err := m.user.get(queue, false)
		if !found {
			return err
		}
		if outcome == shard.Acked {
			delete(m.owed[queue], d.id)
		}
		m.user.Settle(&m.user.batch, d.receipt, outcome)
		m.user.Submit(&m.user.batch)
	}
	return nil
}

func (m *dropModel) inspect(witness *rig, _ bool) {
	must(m.t, declareDropping(witness.user))
	synctest.Wait()
	for _, q := range droppingQueues {
		page, err := inspect.Peek(witness.Client, q.name, inspect.PeekQuery{State: apitypes.Parked, Limit: 1})
		must(m.t, err)
		missing, seen := len(m.owed[q.name]), map[uint64]bool{}
		for d, found, err := witness.get(q.name, true); found || err != nil; d, found, err = witness.get(q.name, true) {
			if !d.intact || seen[d.id] {
				m.t.Fatal(errors.Join(err, errors.New("a message of "+q.name+" is altered or there twice")))
			}
			seen[d.id] = true
			if m.owed[q.name][d.id] {
				missing--
			}
		}
		synctest.Wait()
		dropped := 0
		for _, ledger := range append(slices.Clip(m.ledgers), witness.broker.Discarded()) {
			for _, tally := range ledger.Tallies([]string{broker.DefaultVhost}, func(t *drops.Tally) bool { return t.Name == q.name }) {
				dropped += int(tally.Count)
			}
		}
		if missing > dropped+page.Total {
			m.t.Fatalf("%s lacks %d messages, with %d counted as dropped and %d parked", q.name, missing, dropped, page.Total)
		}
	}
}

// checkDrops wants a broker to have dropped messages only for the causes that a workload has asked for.
func checkDrops(t *testing.T, w workload, b *broker.Broker) {
	for _, tally := range b.Discarded().Tallies([]string{broker.DefaultVhost}, func(t *drops.Tally) bool { return !w.asked(t.Name, t.Cause) }) {
		t.Errorf("%q dropped %d messages for a cause that nobody asked for: %v", tally.Name, tally.Count, tally.Cause)
	}
}

func (*dropModel) asked(queue string, cause drops.Cause) bool {
	return slices.ContainsFunc(droppingQueues, func(q droppingQueue) bool { return q.name == queue && slices.Contains(q.asked, cause) })
}

func (*model) asked(_ string, cause drops.Cause) bool {
	return cause == drops.Purged || cause == drops.Deleted || cause == drops.QueueDeleted
}

func (*topicModel) asked(string, drops.Cause) bool { return false }

func (*featureModel) asked(queue string, cause drops.Cause) bool {
	return queue == "plain" && cause == drops.Purged || queue == "unique" && (cause == drops.Duplicate || cause == drops.Overflow)
}
