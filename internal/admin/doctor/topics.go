package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const topicKind = "topic"

// readTopicMisses sums what the nodes have lately seen of each user and topic, and keeps the details of the last request.
// They tell of connections, so other users' are only for a monitor.
func (e *exam) readTopicMisses() {
	if e.Kind != "" {
		return
	}
	misses := slices.DeleteFunc(e.broker.TopicMisses(), func(m broker.TopicMiss) bool {
		return !e.within(recently, m.Last) || !slices.Contains(e.Vhosts, m.Vhost) || !e.Monitor && m.User != e.User.Name
	})
	slices.SortFunc(misses, func(a, b broker.TopicMiss) int { return cmp.Or(compareMisses(a, b), cmp.Compare(b.Last, a.Last)) })
	for _, m := range misses {
		if last := len(e.topicMisses) - 1; last >= 0 && compareMisses(e.topicMisses[last], m) == 0 {
			e.topicMisses[last].Count += m.Count
		} else {
			e.topicMisses = append(e.topicMisses, m)
		}
	}
}

func compareMisses(a, b broker.TopicMiss) int {
	return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Topic, b.Topic), strings.Compare(a.User, b.User),
		strings.Compare(strconv.FormatBool(a.Denied), strconv.FormatBool(b.Denied)))
}

func (e *exam) describeMiss(m broker.TopicMiss) string {
	return fmt.Sprintf("Kafka's clients with the user '%s' have made %s for the topic '%s' in vain, the last %s, from '%s' at %s: %s.",
		m.User, english.Plural(m.Count, "request", ""), m.Topic, e.ago(m.Last), m.ClientID, m.Connection, m.Reason)
}

// missingTopics gives only a notice for a single request, which is how a tool finds out whether a topic exists.
func (e *exam) missingTopics() {
	for _, m := range e.topicMisses {
		if _, exists := e.catalog.Topic(m.Vhost, m.Topic); exists || m.Denied {
			continue
		}
		severity := apitypes.Warning
		if m.Count == 1 {
			severity = apitypes.Notice
		}
		e.report(severity, m.Vhost, topicKind, m.Topic, func() (string, string) {
			if !catalog.MayNameTopic(m.Topic) {
				return e.describeMiss(m), "No topic can have that name, so correct it in the client. Until then nothing that is produced to it is stored."
			}
			return e.describeMiss(m), "Create it with usagi topic create, or correct its name in the client. Until then nothing that is produced to it is stored."
		})
	}
}

func (e *exam) refusedTopics() {
	for _, m := range e.topicMisses {
		if m.Denied {
			e.report(apitypes.Warning, m.Vhost, topicKind, m.Topic, func() (string, string) {
				return e.describeMiss(m), "Give the user write permission on the topic's name to produce, or read permission to consume. Or else correct the name in the client."
			})
		}
	}
}
