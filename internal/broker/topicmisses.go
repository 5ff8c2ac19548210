package broker

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

const (
	// maxTopicMisses is how many a node remembers. It forgets the one that was repeated longest ago.
	maxTopicMisses = 1000
	// missLoggedEvery, in milliseconds, is how often the log repeats one.
	missLoggedEvery = 60_000
	// missCountedFor, in milliseconds, is the pause after which a count begins anew.
	missCountedFor = 300_000
)

// A TopicMiss counts one user's requests for a topic that is missing, or that they may not use.
type TopicMiss struct {
	Vhost, Topic, User string
	Denied             bool
	// These are of the last request.
	Reason, ClientID, Connection string

	Count int
	Last  int64 // in Unix milliseconds

	logged int64
}

type topicMissKey struct {
	vhost, topic, user string
	denied             bool
}

type topicMisses struct {
	mu      sync.Mutex
	recent  *simplelru.LRU[topicMissKey, TopicMiss]
	logging *rate.Limiter // of all of them together
}

func newTopicMisses() *topicMisses {
	recent, _ := simplelru.NewLRU[topicMissKey, TopicMiss](maxTopicMisses, nil) // it fails only for a size of zero
	return &topicMisses{recent: recent, logging: rate.NewLimiter(rate.Every(6*time.Second), 10)}
}

// NoteTopicMiss counts one request, and logs it unless the log has had enough of them.
func (b *Broker) NoteTopicMiss(miss TopicMiss) {
	miss.Topic, miss.ClientID, miss.Reason = fmt.Sprintf("%.255s", miss.Topic), fmt.Sprintf("%.100s", miss.ClientID), fmt.Sprintf("%.600s", miss.Reason)
	if b.topicMisses.add(&miss) {
		b.logger.Warn("a Kafka client asks for a topic that it cannot have", "vhost", miss.Vhost, "topic", miss.Topic, "user", miss.User,
			"client_id", miss.ClientID, "connection", miss.Connection, "requests", miss.Count, "reason", miss.Reason)
	}
}

func (m *topicMisses) add(miss *TopicMiss) (toBeLogged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := topicMissKey{miss.Vhost, miss.Topic, miss.User, miss.Denied}
	earlier, _ := m.recent.Peek(key)
	miss.Count, miss.Last, miss.logged = 1, clock.Now(), earlier.logged
	if miss.Last-earlier.Last <= missCountedFor {
		miss.Count += earlier.Count
	}
	toBeLogged = miss.Last-miss.logged >= missLoggedEvery && m.logging.Allow()
	if toBeLogged {
		miss.logged = miss.Last
	}
	m.recent.Add(key, *miss)
	return toBeLogged
}

var topicMissesCall = NewNodeCall("broker.topicmisses", func(b *Broker, _ bool) []TopicMiss {
	b.topicMisses.mu.Lock()
	defer b.topicMisses.mu.Unlock()
	return b.topicMisses.recent.Values()
})

// TopicMisses lists those of every node that responds.
func (b *Broker) TopicMisses() []TopicMiss {
	byNode, _ := topicMissesCall.AskAll(b, true)
	return slices.Concat(byNode...)
}
