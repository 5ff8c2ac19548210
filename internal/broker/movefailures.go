package broker

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// DropCause is why a message that the broker was moving did not arrive.
type DropCause uint8

// The causes.
const (
	NoExchange DropCause = iota + 1
	NoRoute
	QueueFull
	Cycle
	NoDeadLetterExchange
	dropCauses
)

func (c DropCause) String() string {
	return [...]string{
		NoExchange:           "dead-letter exchange does not exist",
		NoRoute:              "no route",
		QueueFull:            "queue is full",
		Cycle:                "cycle",
		NoDeadLetterExchange: "delivery limit reached, and no dead-letter exchange",
	}[c]
}

// Drops counts the moves that have failed for a cause since the broker started. [Broker.Discarded] has
// them too, with every other drop.
func (b *Broker) Drops(cause DropCause) int64 { return b.failedMoves[cause].Load() }

// Deaths counts the messages that have set out for a dead-letter exchange since the broker started,
// for a reason other than [message.Retried].
func (b *Broker) Deaths(reason message.DeathReason) int64 { return b.deaths[reason].Load() }

// A shardQueue is a queue as the shards hand it back, with what the courier remembers about it.
type shardQueue struct {
	*catalog.Queue
	failures *failureLog
}

type failureLog [dropCauses]struct{ dropped, waiting, parked loggedFailure }

// A loggedFailure is logged when it first happens, and then with its count at most once in failureLogEvery.
type loggedFailure struct {
	count  int64
	logged time.Time
}

const failureLogEvery = 10 * time.Second

func (b *Broker) drop(from *shardQueue, cause DropCause) {
	b.failedMoves[cause].Add(1)
	b.report("message dropped", from, cause, &from.failureLog()[cause].dropped)
}

func (b *Broker) reportWaiting(from *shardQueue, cause DropCause) {
	b.report("dead letter waits", from, cause, &from.failureLog()[cause].waiting)
}

func (b *Broker) reportParked(from *shardQueue, cause DropCause) {
	b.report("message parked", from, cause, &from.failureLog()[cause].parked)
}

func (t *shardQueue) failureLog() *failureLog {
	if t.failures == nil {
		t.failures = new(failureLog)
	}
	return t.failures
}

func (b *Broker) report(what string, from *shardQueue, cause DropCause, m *loggedFailure) {
	m.count++
	if time.Since(m.logged) < failureLogEvery {
		return
	}
	m.logged = time.Now()
	about := []any{"vhost", from.Vhost, "queue", from.Name, "cause", cause.String(), "times", m.count}
	if from.Delays {
		about[2] = "exchange"
	} else if to := from.Settings().DeadLetter; to != nil {
		about = append(about, "dead_letter_exchange", to.Exchange)
	}
	b.logger.Warn(what, about...)
}
