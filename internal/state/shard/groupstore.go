package shard

import (
	"bytes"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// The shard stores who is in each Kafka consumer group and what each member reads, as opaque bytes. The group's
// coordinator encodes them, bounds their size and removes them. They belong to no queue, and a backup leaves them out.

// A GroupName identifies a consumer group.
type GroupName struct{ Vhost, Group string }

type groupMembers struct {
	applied map[GroupName][]byte
	// proposed includes the changes that are on their way to the log. It is nil until this leader first reads it.
	proposed map[GroupName][]byte
}

// A GroupStore reads and writes a shard's group members for as long as the current leadership lasts, and does nothing
// afterwards. Two are equal if they belong to the same leadership.
type GroupStore struct {
	shard      *Shard
	leadership chan struct{}
}

// GroupStore returns the store for the current leadership, or ErrElsewhere on a follower.
func (s *Shard) GroupStore() (GroupStore, error) {
	s.lock()
	defer s.unlock()
	if s.follows() {
		return GroupStore{}, ErrElsewhere
	}
	return GroupStore{s, s.leadership}, nil
}

// currentLocked returns the groups as this leader sees them, or nil once its leadership is over.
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

// Get returns what was last set, or nil. The caller must not change it.
func (m GroupStore) Get(name GroupName) []byte {
	m.shard.lock()
	defer m.shard.unlock()
	return m.currentLocked()[name]
}

// Set stores a group's state without waiting for the disk. An empty state removes the group.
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

func (s *Shard) applyGroupMembers(fields *record.Reader) error {
	if s.groupMembers.applied == nil {
		s.groupMembers.applied = map[GroupName][]byte{}
	}
	name := GroupName{fields.Text(), fields.Text()}
	setGroupMembers(s.groupMembers.applied, name, bytes.Clone(fields.Bytes()))
	return fields.Done()
}
