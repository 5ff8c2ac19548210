package raftgroup_test

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A machine's state is the list of the words that it has applied. A word that begins with "file" also
// makes a file of that name, which is part of its snapshots.
//
// It reports what happens to it as events, and fails the test if the host breaks a promise of [raftgroup.Replicated].
// The world's mu guards it.
type machine struct {
	*process
	stalled chan struct{} // Apply waits until it is closed
	shard   uint64

	applied raftgroup.EntryID
	saved   uint64 // the index of the last checkpoint; guarded by the host
	words   []string
	queued  []raftgroup.Proposal
	leading bool
	pins    int
}

// fileSize is more than goes in one call between nodes.
const fileSize = 1<<20 + 1000

func isFile(word string) bool { return strings.HasPrefix(word, "file") }

// padded repeats a word, so that every byte of an entry or a file can be checked.
func padded(word string, size int) []byte {
	return bytes.Repeat([]byte(word+" "), 1+size/(len(word)+1))
}

func wordOf(data []byte) string {
	word, _, _ := bytes.Cut(data, []byte(" "))
	return string(word)
}

func (m *machine) path(name string) string { return path.Join(dirOf(m.shard), name) }

func (m *machine) emitLocked(verb string, words ...string) {
	if m.shard == 1 {
		m.process.emitLocked(verb, words...)
	} else {
		m.emitForLocked(m.shard, fmt.Sprint("shard ", m.shard, " ", verb), words)
	}
}

func (m *machine) Restore(at raftgroup.EntryID, state []byte) error {
	return m.load("restores", at, state)
}

func (m *machine) Replace(at raftgroup.EntryID, state []byte, moveIn func() error) error {
	if err := moveIn(); err != nil {
		return err
	}
	return m.load("installs a snapshot of", at, state)
}

func (m *machine) load(verb string, at raftgroup.EntryID, state []byte) error {
	words := strings.Fields(string(state))
	for _, word := range words {
		if isFile(word) {
			if err := m.verify(word); err != nil {
				return err
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if at.Index < m.applied.Index {
		m.violateLocked("goes back from entry %d to %d", m.applied.Index, at.Index)
	}
	if committed := m.historyOf(m.shard).wordsUpTo(at.Index); !slices.Equal(words, committed) {
		m.violateLocked("has %q at entry %d, where others had %q", words, at.Index, committed)
	}
	if len(words) > 0 {
		m.emitLocked(verb, words...)
	}
	m.applied, m.words = at, words
	return nil
}

func (m *machine) verify(name string) error {
	content, err := vfs.ReadFile(m.disk, m.path(name))
	if err == nil && !bytes.Equal(content, padded(name, fileSize)) {
		err = &record.DamageError{Path: m.path(name), Cause: "it is not what was written"}
	}
	return err
}

func (m *machine) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mesh != nil && !m.leading {
		m.violateLocked("is asked for proposals while it does not lead")
	}
	to, m.queued = append(to, m.queued...), nil
	return to
}

func (m *machine) unstallLocked() {
	if m.stalled != nil {
		close(m.stalled)
		m.stalled = nil
	}
}

func (m *machine) Apply(e raftgroup.Entry) error {
	var stalled chan struct{}
	m.locked(func() { stalled = m.stalled })
	if stalled != nil {
		<-stalled
	}
	word := wordOf(e.Data)
	if isFile(word) {
		if err := vfs.WriteAtomic(m.disk, m.path(word), padded(word, fileSize)); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.crashed {
		return nil
	}
	if e.Index != m.applied.Index+1 {
		m.violateLocked("applies entry %d after %d", e.Index, m.applied.Index)
	}
	m.applied = e.EntryID
	entries, this := m.historyOf(m.shard).entries, committed{e.Term, word, record.Checksum(0, e.Data)}
	if other, known := entries[e.Index]; known && other != this {
		m.violateLocked("applies %v as entry %d, where others had %v", this, e.Index, other)
	}
	entries[e.Index] = this
	if word == "" {
		return nil
	}
	m.words = append(m.words, word)
	switch {
	case e.Context == nil:
		m.emitLocked("applies", word)
	case e.Context != word || m.mesh != nil && !m.leading:
		m.violateLocked("is given the context %v with %s", e.Context, word)
	default:
		m.emitLocked("confirms", word)
	}
	return nil
}

func (m *machine) capture() (raftgroup.EntryID, []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.applied, slices.Clone(m.words)
}

func (m *machine) Checkpoint(save raftgroup.Save) error {
	applied, words := m.capture()
	if applied.Index == m.saved {
		return nil
	}
	err := save(applied, []byte(strings.Join(words, " ")))
	if err == nil {
		m.saved = applied.Index
	}
	return err
}

func (m *machine) Lead() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.crashed {
		return
	}
	// Once it has applied an entry of its own term, it has all that earlier leaders committed.
	leaders := m.historyOf(m.shard).leaders
	if other := leaders[m.applied.Term]; other != "" || m.leading {
		m.violateLocked("leads with nothing applied since the term of %s", other)
	}
	leaders[m.applied.Term], m.leading = m.name, true
	m.emitLocked("leads")
}

func (m *machine) Follow() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.leading {
		m.violateLocked("is told to follow while it does not lead")
	}
	m.leading, m.queued = false, nil
	m.emitLocked("stops leading")
}

func (m *machine) Pin() (*raftgroup.Snapshot, error) {
	applied, words := m.capture()
	count := func(pins int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.pins += pins
	}
	count(1)
	return &raftgroup.Snapshot{
		Applied: applied, State: []byte(strings.Join(words, " ")),
		Files: slices.DeleteFunc(words, func(word string) bool { return !isFile(word) }),
		Verify: func(name string) error {
			err := m.verify(name)
			m.mu.Lock()
			defer m.mu.Unlock()
			if err == nil {
				m.emitLocked("sends", name)
			}
			return err
		},
		Release: func() { count(-1) },
	}, nil
}

// A history is what the replicas of a shard must agree on.
type history struct {
	entries map[uint64]committed // by index
	leaders map[uint64]string    // by term
	// reportedTerm is that of the last leader before the script's present step.
	reportedTerm uint64
}

type committed struct {
	term     uint64
	word     string
	checksum uint32
}

func (h *history) wordsUpTo(index uint64) (words []string) {
	for i := range index + 1 {
		if word := h.entries[i].word; word != "" {
			words = append(words, word)
		}
	}
	return words
}
