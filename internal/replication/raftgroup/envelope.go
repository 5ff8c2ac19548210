package raftgroup

import (
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// One of Raft's messages goes in a frame of varints,
//
//	shard | unneeded up to | stalled | n | n times: term, index, type | the rest of the message, in Raft's own encoding
//
// after which the data of each of its n entries is a frame of its own, and so is copied neither to send it nor to keep it.
type envelope struct {
	shard        uint64
	unneededUpTo uint64 // from a leader: no replica needs the entries up to this index
	stalled      bool   // from a follower: see stall.go
	*raftpb.Message
}

func (e envelope) frames() [][]byte {
	entries := e.Entries
	head := record.AppendUints(make([]byte, 0, 64+16*len(entries)), e.shard, e.unneededUpTo)
	head = record.AppendUint(record.AppendBool(head, e.stalled), uint64(len(entries)))
	frames := make([][]byte, 1, 1+len(entries))
	for _, entry := range entries {
		head = record.AppendUints(head, entry.GetTerm(), entry.GetIndex(), uint64(entry.GetType()))
		frames = append(frames, entry.Data)
	}
	e.Entries = nil
	frames[0], _ = proto.MarshalOptions{}.MarshalAppend(head, e.Message) // it has no field that can be invalid
	e.Entries = entries
	return frames
}

func receiveEnvelope(link *peernet.Link) (envelope, error) {
	head, err := link.Receive()
	if err != nil {
		return envelope{}, err
	}
	fields := record.NewReader(head)
	e := envelope{fields.Uint(), fields.Uint(), fields.Bool(), new(raftpb.Message)}
	entries := make([]*raftpb.Entry, fields.Count())
	for i := range entries {
		entries[i] = readEntryHead(&fields)
		entries[i].Data, err = link.Receive()
		if err != nil {
			return envelope{}, err
		}
	}
	if err := proto.Unmarshal(fields.Take(fields.Len()), e.Message); err != nil {
		return envelope{}, err
	}
	e.Entries = entries
	return e, fields.Done()
}
