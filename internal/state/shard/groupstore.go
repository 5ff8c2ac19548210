package shard

import (
	"bytes"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A membership is who is in one of Kafka's consumer groups and what each member reads. The group's coordinator
// encodes it, bounds its size and removes it. It belongs to no queue, and a backup leaves it out.

// A GroupName is that of a consumer group.
type GroupName struct{ Vhost, Group string }

type groupMembers struct {
	applied map[GroupName][]byte
	// proposed has the changes that are on their way to the log too. It is nil until this leader first reads it.
	proposed map[GroupName][]byte
}

// GroupStore reads and writes those of a shard for as long as its present leadership lasts, and does nothing
// afterwards. Two are equal if they are of the same leadership.
type GroupStore struct {
	shard      *Shard
	leadership chan struct{}
}

// GroupStore fails unless the shard leads.
func (s *Shard) GroupStore() (GroupStore, error) {
	s.lock()
	defer s.unlock()
	if s.follows() {
		return GroupStore{}, ErrElsewhere
	}
	return GroupStore{s, s.leadership}, nil
}

// currentLocked is nil once the leadership is over.
func (m GroupStore) currentLocked() map[GroupName][]byte {
	s := m.shard
	if s.leadership != m.leadership {
		return nil
	}
	if s.groupMembers.proposed == nil {
		s.groupMembers.proposed = map[GroupName][]byte{}
		maps.Copy(s.groupMembers.proposed, s.groupMembers.applied)
	}
	return s.groupMembers.proposed
}

// Names lists the groups, in no order.
func (m GroupStore) Names() []GroupName {
	m.shard.lock()
	defer m.shard.unlock()
	return slices.Collect(maps.Keys(m.currentLocked()))
}

// Get gives what was last set, or nil. It must not be changed.
func (m GroupStore) Get(name GroupName) []byte {
	m.shard.lock()
	defer m.shard.unlock()
	return m.currentLocked()[name]
}

// Set keeps state, and does not wait for the disk. An empty one removes the membership.
func (m GroupStore) Set(name GroupName, state []byte) {
	s := m.shard
	s.lock()
	defer s.unlock()
	current := m.currentLocked()
	if current == nil || bytes.Equal(current[name], state) {
		return
	}
	setGroupMembers(current, name, state)
	s.records = appendGroupMembers(s.records, name, state)
}

// Sync returns once all that has been set is on disk.
func (m GroupStore) Sync() error {
	m.shard.lock()
	if m.currentLocked() == nil {
		m.shard.unlock()
		return ErrElsewhere
	}
	return m.shard.unlockAndSync()
}

func setGroupMembers(all map[GroupName][]byte, name GroupName, state []byte) {
	if len(state) == 0 {
		delete(all, name)
	} else {
		all[name] = state
	}
}

func appendGroupMembers(batch []byte, name GroupName, state []byte) []byte {
	batch, start := record.Begin(batch, kindGroupMembers)
	return record.End(record.AppendBytes(record.AppendBytes(record.AppendBytes(batch, name.Vhost), name.Group), state), start)
}

// appendAllGroupMembers encodes them for a manifest.
func (s *Shard) appendAllGroupMembers(image []byte) []byte {
	for name, state := range s.groupMembers.applied {
		image = appendGroupMembers(image, name, state)
	}
	return image
}

func (s *Shard) applyGroupMembers(fields *record.Reader) error {
	if s.groupMembers.applied == nil {
		s.groupMembers.applied = map[GroupName][]byte{}
	}
	name := GroupName{fields.Text(), fields.Text()}
	setGroupMembers(s.groupMembers.applied, name, bytes.Clone(fields.Bytes()))
	return fields.Done()
}
