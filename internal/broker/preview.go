package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/shard"
)

// previewPatience is how long one preview may spend on reading backlogs.
const previewPatience = time.Second

var excessQuestion = queueQuestion[shard.ExcessQuery, shard.Excess]{"broker.excess", (*shard.Shard).Excess}

// CountLosses gives each effect of a dry run the messages that it would cost.
func (b *Broker) CountLosses(effects []catalog.Effect) []answer.Change {
	began, changes := time.Now(), make([]answer.Change, len(effects))
	for i, e := range effects {
		changes[i] = e.Change
		if e.Queue == nil || e.Settings != nil && !tightens(e.Queue.Settings(), e.Settings) {
			continue
		}
		switch state, exists := b.InspectSince(e.Queue, began); {
		case !exists:
		case state.Away:
			changes[i].Uncounted = 1
		case e.Settings == nil:
			changes[i].Discarded = allMessages(state)
		default:
			b.countUnderSettings(&changes[i], e, state, previewPatience-time.Since(began))
		}
	}
	return changes
}

func allMessages(state shard.State) int {
	return state.Ready + state.Held + state.Parked + state.Unacked
}

// tightens says whether new settings may take messages that the old ones let be.
func tightens(before, after *queue.Settings) bool {
	lower := func(before, after int64) bool { return uint64(after) < uint64(before) } // Unlimited is the highest
	if before.Stream != nil && after.Stream != nil {
		return lower(before.Stream.MaxAge, after.Stream.MaxAge) || lower(before.Stream.MaxBytes, after.Stream.MaxBytes)
	}
	return lower(before.Expires, after.Expires) ||
		!after.RejectPublish && (before.RejectPublish || lower(before.MaxLength, after.MaxLength) || lower(before.MaxBytes, after.MaxBytes))
}

func (b *Broker) countUnderSettings(change *answer.Change, e catalog.Effect, state shard.State, patience time.Duration) {
	if expires := e.Settings.Expires; expires != queue.Unlimited && expires != e.Queue.Settings().Expires && state.Consumers == 0 && e.Settings.Stream == nil {
		change.Discarded = allMessages(state)
		change.Notes = append(change.Notes, fmt.Sprintf("It has no consumer, so it is deleted in %v unless it is used.", time.Duration(expires)*time.Millisecond))
		return
	}
	fits := uint64(state.Ready) <= uint64(e.Settings.MaxLength) && uint64(state.Bytes) <= uint64(e.Settings.MaxBytes)
	if state.Ready == 0 || fits && e.Settings.Stream == nil { // which spares most queues a call
		return
	}
	excess, err := excessQuestion.ask(b, e.Queue, shard.ExcessQuery{Settings: *e.Settings, Patience: patience})
	change.Estimated = excess.Estimated
	switch to := e.Settings.DeadLetter; {
	case errors.Is(err, shard.ErrNoQueue):
	case err != nil:
		change.Uncounted = 1
	case excess.Count == 0:
	case to == nil || e.Settings.Stream != nil:
		change.Discarded = excess.Count
	case e.DeadEnd:
		change.Discarded = excess.Count
		change.Notes = append(change.Notes, fmt.Sprintf("Its dead letters reach no queue by the exchange '%s'.", to.Exchange))
	default:
		change.DeadLettered = excess.Count
		if !to.HasKey {
			change.Notes = append(change.Notes, fmt.Sprintf("A dead letter that the exchange '%s' cannot route is lost.", to.Exchange))
		}
	}
}
