package replica

import (
	"encoding/binary"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/record"
)

// A record of the write-ahead log is one of these. Numbers are varints.
//
//	group | 1 | term | index | Raft's entry type | data ...
//	group | 2 | term | vote | commit
const (
	kindEntry = iota + 1
	kindHardState
)

func appendEntryHead(b []byte, group uint64, e *raftpb.Entry) []byte {
	return record.AppendUints(b, group, kindEntry, e.GetTerm(), e.GetIndex(), uint64(e.GetType()))
}

func readEntry(fields *record.Reader) *raftpb.Entry {
	return &raftpb.Entry{
		Term: new(fields.Uint()), Index: new(fields.Uint()),
		Type: raftpb.EntryType(fields.UpTo(int(raftpb.EntryConfChangeV2))).Enum(),
		Data: fields.Take(fields.Len()),
	}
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
//	file header | group | applied index | applied term | term | vote | voters | voter ... |
//	machine's state ... | CRC-32C of all before, u32
type manifest struct {
	group   uint64
	applied Position
	hard    hardState // its commit is the applied index
	voters  []uint64
	state   []byte
}

var manifestFormat = record.Format{Magic: "usagiman", Version: 1}

func (m *manifest) encode() []byte {
	b := manifestFormat.AppendHeader(make([]byte, 0, 128+len(m.state)))
	b = record.AppendUints(b, m.group, m.applied.Index, m.applied.Term, m.hard.term, m.hard.vote, uint64(len(m.voters)))
	b = append(record.AppendUints(b, m.voters...), m.state...)
	return binary.LittleEndian.AppendUint32(b, record.Checksum(0, b))
}

func decodeManifest(path string, group uint64, b []byte) (*manifest, error) {
	if err := manifestFormat.CheckHeader(path, b); err != nil {
		return nil, err
	}
	end := len(b) - 4
	if end < record.FileHeaderSize || binary.LittleEndian.Uint32(b[end:]) != record.Checksum(0, b[:end]) {
		return nil, &record.DamageError{Path: path, Offset: record.FileHeaderSize, Cause: "it fails its checksum"}
	}
	fields := record.NewReader(b[record.FileHeaderSize:end])
	m := &manifest{group: fields.Uint(), applied: Position{fields.Uint(), fields.Uint()}}
	m.hard = hardState{fields.Uint(), fields.Uint(), m.applied.Index}
	for range fields.Count() {
		m.voters = append(m.voters, fields.Uint())
	}
	m.state = fields.Take(fields.Len())
	if fields.Done() != nil || m.group != group {
		return nil, &record.DamageError{Path: path, Offset: record.FileHeaderSize, Cause: "it is not this shard's manifest"}
	}
	return m, nil
}
