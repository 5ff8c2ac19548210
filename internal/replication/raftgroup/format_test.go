package raftgroup

import (
	"reflect"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
)

func FuzzManifest(f *testing.F) {
	sealed := (&manifest{group: 1, applied: EntryID{5, 2}, members: Members{Voters: []ID{1, 2}, Learners: []ID{3}}, state: []byte("state")}).encode()
	f.Add(sealed[record.FileHeaderSize : len(sealed)-4])
	f.Fuzz(func(t *testing.T, content []byte) {
		m, err := decodeManifest("it", 1, manifestFormat.Seal(append(manifestFormat.AppendHeader(nil), content...)))
		if err != nil {
			return
		}
		if again, err := decodeManifest("it", 1, m.encode()); !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v comes back as %+v, %v", m, again, err)
		}
	})
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte("\x02\x05\x00data"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		fields := record.NewReader(payload)
		e := readEntry(&fields)
		again := record.NewReader(append(appendEntryHead(nil, 1, e), e.Data...)[2:])
		if same := readEntry(&again); fields.Done() == nil && same.String() != e.String() {
			t.Fatalf("%v comes back as %v", e, same)
		}
	})
}
