package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// About how much memory a session takes for each topic, beside its name, and for each partition, with the shard's part.
const (
	sessionTopicBytes     = 384
	sessionPartitionBytes = 320
)

// A fetchSession is the partitions that a connection reads, kept from one fetch to the next. Each is either due to be
// read, or else watched, and a fetch looks only at those that are due.
//
// A client that knows of sessions (KIP-227) is given its id. It then names only the partitions that have changed, and
// is told only of those. Any other names all each time and is told of all, but the quiet ones are still not read.
type fetchSession struct {
	id, nextEpoch int32 // zero unless the client knows of it
	// What the client has been sent depends on these.
	version   int16
	isolation int8

	topics         map[topicKey]*sessionTopic
	partitions     int
	bytes          int    // of memory
	catalogVersion uint64 // at which the topics were looked up
	fullFetches    uint64

	// due is in the order of reading. A partition that has given records goes to its end, so that none is starved.
	due     []*sessionPartition
	watcher *shard.Watcher

	// These are used again by each full fetch, which would otherwise leave garbage for every partition.
	listed  []*sessionPartition
	replies []fetchedPartition

	cacheEntry
}

// A topicKey is a topic as a request names it.
type topicKey struct {
	name string
	id   topicID
}

type sessionTopic struct {
	topicKey
	found      topic
	partitions map[int32]*sessionPartition
}

type sessionPartition struct {
	topic  *sessionTopic
	number int32

	// What the client asks for.
	leaderEpoch, maxBytes int32
	offset                int64
	listedIn              uint64 // the last full fetch that named it

	due, removed bool
	told         bool // the client has been sent the bounds, and no error since
	bounds       shard.Bounds
	watch        shard.Watch
	part         *partitionFetch // while a fetch is reading it
}

func newFetchSession() *fetchSession {
	return &fetchSession{topics: map[topicKey]*sessionTopic{}, watcher: shard.NewWatcher()}
}

// replace makes the session's partitions those of a full fetch, which it returns in the order of the request.
func (s *fetchSession) replace(r *kmsg.FetchRequest, find func(topicKey) topic) []*sessionPartition {
	s.fullFetches++
	listed := s.listed[:0]
	s.update(r, find, func(p *sessionPartition) {
		if p.listedIn != s.fullFetches {
			p.listedIn, listed = s.fullFetches, append(listed, p)
		}
	})
	if len(listed) < s.partitions {
		listed = slices.Clone(listed) // which gives up the room of those that go
		s.each(func(p *sessionPartition) {
			if p.listedIn != s.fullFetches {
				s.remove(p)
			}
		})
	}
	// Such a client takes turns between its partitions by the order in which it names them.
	s.collectChanged()
	s.due = nil
	for _, p := range listed {
		if p.due {
			s.due = append(s.due, p)
		}
	}
	s.listed = listed
	return listed
}

// amend applies the changes that an incremental fetch names.
func (s *fetchSession) amend(r *kmsg.FetchRequest, find func(topicKey) topic) {
	s.listed = nil
	s.update(r, find, func(*sessionPartition) {})
	for _, forgotten := range r.ForgottenTopics {
		t := s.topics[topicKey{forgotten.Topic, forgotten.TopicID}]
		for _, n := range forgotten.Partitions {
			if t != nil && t.partitions[n] != nil {
				s.remove(t.partitions[n])
			}
		}
	}
}

// update adds or changes the partitions that a request names, and passes each to visit.
func (s *fetchSession) update(r *kmsg.FetchRequest, find func(topicKey) topic, visit func(*sessionPartition)) {
	if r.Version != s.version || r.IsolationLevel != s.isolation {
		s.version, s.isolation = r.Version, r.IsolationLevel
		s.each(s.makeDue)
	}
	for _, wanted := range r.Topics {
		key := topicKey{wanted.Topic, wanted.TopicID}
		t := s.topics[key]
		if t == nil && len(wanted.Partitions) > 0 {
			t = &sessionTopic{topicKey: key, found: find(key), partitions: make(map[int32]*sessionPartition, len(wanted.Partitions))}
			s.topics[key], s.bytes = t, s.bytes+sessionTopicBytes+len(key.name)
		}
		for i := range wanted.Partitions {
			asked := &wanted.Partitions[i]
			p := t.partitions[asked.Partition]
			if p == nil {
				p = s.add(t, asked.Partition)
			}
			if p.offset != asked.FetchOffset || p.leaderEpoch != asked.CurrentLeaderEpoch {
				s.makeDue(p)
			}
			p.offset, p.leaderEpoch, p.maxBytes = asked.FetchOffset, asked.CurrentLeaderEpoch, asked.PartitionMaxBytes
			visit(p)
		}
	}
}

func (s *fetchSession) add(t *sessionTopic, number int32) *sessionPartition {
	p := &sessionPartition{topic: t, number: number}
	p.watch.Owner, t.partitions[number] = p, p
	s.partitions, s.bytes = s.partitions+1, s.bytes+sessionPartitionBytes
	s.makeDue(p)
	return p
}

func (s *fetchSession) remove(p *sessionPartition) {
	p.watch.Stop()
	p.removed = true
	delete(p.topic.partitions, p.number)
	s.partitions, s.bytes = s.partitions-1, s.bytes-sessionPartitionBytes
	if t := p.topic; len(t.partitions) == 0 {
		delete(s.topics, t.topicKey)
		s.bytes -= sessionTopicBytes + len(t.name)
	}
}

// close stops the watches, and frees the session's memory even though a connection may still point to it.
func (s *fetchSession) close() {
	s.each(func(p *sessionPartition) { p.watch.Stop() })
	s.topics, s.due, s.watcher, s.listed, s.replies = nil, nil, nil, nil, nil
}

func (s *fetchSession) each(visit func(*sessionPartition)) {
	for _, t := range s.topics {
		for _, p := range t.partitions {
			visit(p)
		}
	}
}

func (s *fetchSession) makeDue(p *sessionPartition) {
	if !p.due {
		p.due, s.due = true, append(s.due, p)
	}
}

func (s *fetchSession) collectChanged() {
	for _, watch := range s.watcher.TakeChanged() {
		s.makeDue(watch.Owner.(*sessionPartition))
	}
}

// takeDue returns the partitions that are due. The caller must watch each of them, or make it due again.
func (s *fetchSession) takeDue() []*sessionPartition {
	s.collectChanged()
	due := slices.DeleteFunc(s.due, func(p *sessionPartition) bool { return p.removed })
	for _, p := range due {
		p.due = false
	}
	s.due = nil
	return due
}

// refreshTopics looks the topics up again if any definition has changed, since one may have been deleted, or its
// permission revoked.
func (s *fetchSession) refreshTopics(catalogVersion uint64, find func(topicKey) topic) {
	if catalogVersion == s.catalogVersion {
		return
	}
	s.catalogVersion = catalogVersion
	for key, t := range s.topics {
		before := t.found
		t.found = find(key)
		if t.found.err != nil || !slices.Equal(t.found.Partitions, before.Partitions) {
			for _, p := range t.partitions {
				s.makeDue(p)
			}
		}
	}
}
