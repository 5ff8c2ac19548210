package broker

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// moveFailures has the causes for which a move can fail, in the words of the log.
var moveFailures = [drops.Causes]string{
	drops.TargetMissing: "dead-letter exchange does not exist",
	drops.Unroutable:    "no route",
	drops.Overflow:      "queue is full",
	drops.Cycle:         "cycle",
	drops.DeliveryLimit: "delivery limit reached, and no dead-letter exchange",
}

// FailedMoves counts the dead letters and delayed messages that have missed a queue since the broker started. It tells
// a missing exchange (TargetMissing) from one with no route (Unroutable), whereas [Broker.Discarded] has every dead
// letter of either kind under TargetMissing.
func (b *Broker) FailedMoves(cause drops.Cause) int64 { return b.failedMoves[cause].Load() }

// Deaths counts the messages that have set out for a dead-letter exchange since the broker started,
// for a reason other than [message.Retried].
func (b *Broker) Deaths(reason message.DeathReason) int64 { return b.deaths[reason].Load() }

// A shardQueue is the Owner that a shard keeps for each queue, and hands back with its moves and its drops. Only the
// mover uses its failures.
type shardQueue struct {
	*catalog.Queue
	failures *failureLog
}

type failureLog [drops.Causes]struct{ dropped, waiting, parked loggedFailure }

// A loggedFailure is logged when it first happens, and then with its count at most once in failureLogEvery.
type loggedFailure struct {
	count  int64
	logged time.Time
}

const failureLogEvery = 10 * time.Second

func (b *Broker) reportDropped(from *shardQueue, cause drops.Cause) {
	b.failedMoves[cause].Add(1)
	b.report("message dropped", from, cause, &from.failureLog()[cause].dropped)
}

func (b *Broker) reportWaiting(from *shardQueue, cause drops.Cause) {
	b.report("dead letter waits", from, cause, &from.failureLog()[cause].waiting)
}

func (b *Broker) reportParked(from *shardQueue, cause drops.Cause) {
	b.report("message parked", from, cause, &from.failureLog()[cause].parked)
}

func (t *shardQueue) failureLog() *failureLog {
	if t.failures == nil {
		t.failures = new(failureLog)
	}
	return t.failures
}

func (b *Broker) report(what string, from *shardQueue, cause drops.Cause, m *loggedFailure) {
	m.count++
	if time.Since(m.logged) < failureLogEvery {
		return
	}
	m.logged = time.Now()
	about := []any{"vhost", from.Vhost, "queue", from.Name, "cause", moveFailures[cause], "times", m.count}
	if from.Delays {
		about[2] = "exchange"
	} else if to := from.Settings().DeadLetter; to != nil {
		about = append(about, "dead_letter_exchange", to.Exchange)
	}
	b.logger.Warn(what, about...)
}
