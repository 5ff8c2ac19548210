package raftgroup

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A record of the write-ahead log is one of these. Numbers are varints.
//
//	group | 1 | term | index | Raft's entry type | data ...
//	group | 2 | term | vote | commit
//	group | 3 | index        if the manifest has come this far, a snapshot has voided all earlier entries
//
// The group is its shard's number, with the replica's generation from bit 20 up.
const (
	kindEntry = iota + 1
	kindHardState
	kindReset
)

// The tail file, which is named "carry", is a file header, such records, each behind its length, and a CRC-32C of all
// before.
var tailFormat = record.Format{Magic: "usagicar", Version: 4}

func appendReset(b []byte, group, index uint64) []byte {
	return record.AppendUints(b, group, kindReset, index)
}

func appendEntryHead(b []byte, group uint64, e *raftpb.Entry) []byte {
	return record.AppendUints(b, group, kindEntry, e.GetTerm(), e.GetIndex(), uint64(e.GetType()))
}

func readEntryHead(fields *record.Reader) *raftpb.Entry {
	return &raftpb.Entry{Term: new(fields.Uint()), Index: new(fields.Uint()), Type: raftpb.EntryType(fields.UpTo(int(raftpb.EntryConfChangeV2))).Enum()}
}

func readEntry(fields *record.Reader) *raftpb.Entry {
	e := readEntryHead(fields)
	e.Data = fields.Take(fields.Len())
	return e
}

// hardState is what Raft must not forget.
type hardState struct{ term, vote, commit uint64 }

func appendHardState(b []byte, group uint64, h hardState) []byte {
	return record.AppendUints(b, group, kindHardState, h.term, h.vote, h.commit)
}

func readHardState(fields *record.Reader) hardState {
	return hardState{fields.Uint(), fields.Uint(), fields.Uint()}
}

// A manifest is a group's checkpoint, and so its Raft snapshot:
//
//	file header | group | applied index | applied term | term | vote | n | n members |
//	machine's state ... | CRC-32C of all before, u32
//
// The members are the voters and then, if there are learners, a zero and those.
type manifest struct {
	group   uint64
	applied EntryID
	hard    hardState // its commit is the applied index
	members Members
	state   []byte
}

var manifestFormat = record.Format{Magic: "usagiman", Version: 4}

func (m *manifest) encode() []byte {
	members := m.members.Voters
	if len(m.members.Learners) > 0 {
		members = slices.Concat(members, []ID{0}, m.members.Learners)
	}
	b := manifestFormat.AppendHeader(make([]byte, 0, 128+len(m.state)))
	b = record.AppendUints(b, m.group, m.applied.Index, m.applied.Term, m.hard.term, m.hard.vote, uint64(len(members)))
	for _, id := range members {
		b = record.AppendUint(b, uint64(id))
	}
	return manifestFormat.Seal(append(b, m.state...))
}

func decodeManifest(path string, group uint64, b []byte) (*manifest, error) {
	b, err := manifestFormat.Unseal(path, b)
	if err != nil {
		return nil, err
	}
	fields := record.NewReader(b)
	m := &manifest{group: fields.Uint(), applied: EntryID{fields.Uint(), fields.Uint()}}
	m.hard = hardState{fields.Uint(), fields.Uint(), m.applied.Index}
	list := &m.members.Voters
	for range fields.Count() {
		if id := ID(fields.Uint()); id != 0 {
			*list = append(*list, id)
		} else {
			list = &m.members.Learners
		}
	}
	m.state = fields.Take(fields.Len())
	if fields.Done() != nil || m.group != group {
		return nil, &record.DamageError{Path: path, Offset: record.FileHeaderSize, Cause: "it is not this shard's manifest"}
	}
	return m, nil
}
