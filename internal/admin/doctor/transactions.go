package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// openTransactions finds Kafka's transactions that hold up readers, the oldest first.
func (e *exam) openTransactions() {
	if e.Kind != "" {
		return
	}
	open := e.broker.OpenTransactions(e.Vhosts, e.Patience)
	slices.SortFunc(open, func(a, b shard.Transaction) int { return cmp.Compare(a.Began, b.Began) })
	for _, t := range open {
		topics := e.visibleTopicsOf(t)
		if len(topics) == 0 {
			continue
		}
		e.report(apitypes.Warning, t.Name.Vhost, topicKind, topics[0], func() (string, string) {
			fix := "Have its producer commit or abort it. If that has gone, start a producer with the same transactional.id, which aborts it, or wait for the timeout."
			if t.IsDecided() {
				fix = "Its producer has ended it, but a partition has no leader to take the outcome. Bring back the nodes that are down."
			}
			return fmt.Sprintf("The Kafka transaction '%s' of the user '%s' began %s and is still open, with a timeout of %s. "+
				"It holds up read_committed and AMQP readers of the %s.",
				t.Name.ID, t.User, e.ago(t.Began), time.Duration(t.Timeout)*time.Millisecond, apitypes.Named("topic", topics)), fix
		})
	}
}

// visibleTopicsOf lists the topics that a transaction writes to, and that the user may read or write.
func (e *exam) visibleTopicsOf(t shard.Transaction) (names []string) {
	for _, stream := range t.Written {
		if topic, _, found := e.catalog.TopicOf(t.Name.Vhost, stream); found {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		may := e.rights.Permitted(t.Name.Vhost, name)
		return !may.Read && !may.Write
	})
}
