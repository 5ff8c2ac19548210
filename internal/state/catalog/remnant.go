package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A queue that is deleted while its dead letters wait for disk leaves a remnant: a queue with the same id, and so the
// same backlog, under a reserved name. Its arguments dead-letter all that it has, and it then expires. No policy
// governs it. In the log that is the old queue's deletion and the remnant's addition, in one batch.

const (
	remnantPrefix = ReservedPrefix + "deleted."
	// remnantOf is the argument that has the old queue's name.
	remnantOf = "x-deleted-queue"
	// remnantExpires is in milliseconds.
	remnantExpires = 1000
)

// LeaveRemnant asks for a remnant, and returns its name. The closeQueue function of a deletion calls it if the queue still has
// dead letters.
func (q *Queue) LeaveRemnant() string {
	q.leavesRemnant = true
	return q.remnantName()
}

func (q *Queue) remnantName() string { return fmt.Sprint(remnantPrefix, q.ID) }

// FormerName returns the name of the deleted queue if this is a remnant, or else its own.
func (q *Queue) FormerName() string {
	if !q.isRemnant() {
		return q.Name
	}
	name, _ := q.Arguments.Get(remnantOf)
	return string(name.Data)
}

func (q *Queue) isRemnant() bool { return strings.HasPrefix(q.Name, remnantPrefix) && !q.Hidden }

// leaveRemnant adds a remnant to the plan that deletes q.
func (p *plan) leaveRemnant(q *Queue) {
	settings := q.Settings()
	arguments := fieldtable.Table(nil).With(remnantOf, fieldtable.Text(q.Name)).
		With("x-max-length", fieldtable.Int64(0)).With("x-expires", fieldtable.Int64(remnantExpires))
	if settings.MessageTTL != backlog.Unlimited { // so that they have the same death reason
		arguments = arguments.With("x-message-ttl", fieldtable.Int64(settings.MessageTTL))
	}
	if to := settings.DeadLetter; to != nil {
		arguments = arguments.With(deadLetterExchange, fieldtable.Text(to.Exchange))
		if to.HasKey {
			arguments = arguments.With(deadLetterKey, fieldtable.Text(to.Key))
		}
		if to.AtLeastOnce {
			arguments = arguments.With("x-dead-letter-strategy", fieldtable.Text("at-least-once"))
		}
	}
	placement := q.Placement()
	remnant := &Queue{
		ID: q.ID, Vhost: q.Vhost, Name: q.remnantName(), Durable: q.Durable, Arguments: arguments,
		shard: placement.Shard, boot: q.boot,
	}
	p.add(q.Durable, &addQueue{remnant})
	if placement.Relocation != 0 {
		p.add(true, placementOf(remnant, placement))
	}
	p.dropped = slices.DeleteFunc(p.dropped, func(dropped *Queue) bool { return dropped == q })
}
