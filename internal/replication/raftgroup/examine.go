package raftgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/wal"
)

// Readable is what can be read of a stopped node's replica.
type Readable struct {
	// State is that of its manifest. If Fault says what is wrong with that, it is all that the file has.
	State []byte
	Fault error
	// Steps follow the state. In a cluster the last of them may not have been committed.
	Steps []Step
}

// A Step is an entry's Data, or else a Damage in the place of one or more.
type Step struct {
	Data   []byte
	Damage *Damage
}

// A Damage is a fault in the log that has destroyed entries of a group, or may have.
type Damage struct {
	Cause error
	// Known says that it destroyed just one entry, whose data is Suspect. Guessed is as in [wal.Damage].
	Known, Guessed bool
	Suspect        []byte
}

// A groupScan gathers one group's entries.
type groupScan struct {
	Group
	Readable
	applied uint64
	slots   []scannedEntry
	last    uint64    // the index of the latest entry in the log, sound or not; zero before the first
	unknown []*Damage // damage that has come since that entry, and could be any group's
}

type scannedEntry struct {
	EntryID
	data   []byte
	known  *Damage
	before []*Damage
}

type scan struct {
	groups []*groupScan
	damage []error
}

// Examine reads the manifests of some groups, their log and any tail file, past all damage, and changes nothing. It lists
// the damage in the log and the tail file, whether or not any group needed that part. The groups need no machines.
func Examine(files vfs.FS, logDir, tail string, groups []Group) (_ []Readable, damage []error, err error) {
	x, used := scan{}, false
	for _, g := range groups {
		e := &groupScan{Group: g}
		if err := e.readManifest(files); err != nil {
			return nil, nil, err
		}
		x.groups, used = append(x.groups, e), used || e.applied > origin.Index
	}
	if err := x.readTail(files, tail); err != nil {
		return nil, nil, err
	}
	if found, err := wal.Examine(files, logDir, x.readRecord, x.noteDamage); err != nil {
		return nil, nil, err
	} else if !found && used && len(x.damage) == 0 {
		x.noteDamage(wal.Damage{Cause: fmt.Errorf("the log in %s is %w", logDir, record.ErrMissing)})
	}
	readable := make([]Readable, len(groups))
	for i, e := range x.groups {
		readable[i] = x.result(e)
	}
	return readable, x.damage, nil
}

func (e *groupScan) readManifest(files vfs.FS) (err error) {
	var m *manifest
	e.State, err = vfs.ReadFile(files, e.Manifest)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is %w", e.Manifest, record.ErrMissing)
	} else if err == nil {
		m, err = decodeManifest(e.Manifest, e.key(), e.State)
	}
	if vfs.IsUnreadable(err) || record.IsDamage(err) {
		e.Fault, err = err, nil
	} else if err == nil {
		e.State, e.applied = m.state, m.applied.Index
	}
	return err
}

func (x *scan) readTail(files vfs.FS, path string) error {
	err := readTail(files, path, x.readRecord)
	if vfs.IsUnreadable(err) || record.IsDamage(err) {
		x.noteDamage(wal.Damage{Cause: err})
		return nil
	}
	return err
}

func (x *scan) find(key uint64) *groupScan {
	if i := slices.IndexFunc(x.groups, func(e *groupScan) bool { return e.key() == key }); i >= 0 {
		return x.groups[i]
	}
	return nil
}

func (x *scan) readRecord(payload []byte) error {
	fields := record.NewReader(payload)
	e, kind := x.find(fields.Uint()), fields.UpTo(255)
	switch {
	case e == nil, kind == kindHardState:
		return nil
	case kind == kindEntry:
		e.add(readEntry(&fields), nil)
	case kind != kindReset:
		return record.UnknownKind(record.Kind(kind))
	case fields.Uint() <= e.applied:
		e.slots = nil
	}
	return fields.Done()
}

// add appends an entry in place of any of earlier terms that it has overwritten.
func (e *groupScan) add(entry *raftpb.Entry, known *Damage) {
	f := scannedEntry{EntryID{entry.GetIndex(), entry.GetTerm()}, entry.Data, known, e.unknown}
	for n := len(e.slots); n > 0 && e.slots[n-1].Index >= f.Index; n-- {
		if e.slots[n-1].Term >= f.Term { // the tail file had it too, and those after it
			e.last = f.Index
			return
		}
		e.slots = e.slots[:n-1]
	}
	if changesMembers(entry) {
		f.data = nil
	}
	e.last, e.unknown = f.Index, nil
	if f.Index > e.applied {
		e.slots = append(e.slots, f)
	}
}

// noteDamage believes the head of a damaged record only if it has been guessed, or is just what should have come next.
func (x *scan) noteDamage(b wal.Damage) {
	x.damage = append(x.damage, b.Cause)
	if b.Harmless {
		return
	}
	fields := record.NewReader(b.Payload)
	switch e, kind := x.find(fields.Uint()), fields.UpTo(255); { // without a payload the kind is zero
	case e == nil:
	case kind == kindHardState:
		readHardState(&fields)
		if fields.Done() == nil {
			return
		}
	case kind == kindEntry:
		entry := readEntry(&fields)
		if index := entry.GetIndex(); fields.Done() == nil && (b.Guessed || index == e.last+1 || e.last == 0 && index == e.applied+1) {
			e.add(entry, &Damage{b.Cause, true, b.Guessed, entry.Data})
			return
		}
	}
	for _, e := range x.groups {
		e.unknown = append(e.unknown, &Damage{Cause: b.Cause})
	}
}

func (x *scan) result(e *groupScan) Readable {
	lose := func(damage ...*Damage) {
		for _, b := range damage {
			e.Steps = append(e.Steps, Step{Damage: b})
		}
	}
	next := e.applied + 1
	for i, f := range e.slots {
		switch {
		case f.Index == next:
		case len(f.before) > 0:
			lose(f.before...)
		case i > 0 || e.Fault == nil:
			x.damage = append(x.damage, gapBefore(e.Manifest, f.Index))
			lose(&Damage{Cause: x.damage[len(x.damage)-1]})
		}
		next = f.Index + 1
		if f.known != nil {
			lose(f.known)
		} else {
			e.Steps = append(e.Steps, Step{Data: f.data})
		}
	}
	lose(e.unknown...)
	return e.Readable
}
