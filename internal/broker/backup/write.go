package backup

import (
	"crypto/sha256"
	"encoding/json"
	"hash"
	"io"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// Write makes a backup of a catalog's snapshot and of whatever shards adds, with [Share.Write]. If that fails, the
// backup ends with the cause.
func Write(out io.Writer, about About, catalog []byte, shards func(io.Writer) error) error {
	sum := sha256.New()
	w := &sections{out: io.MultiWriter(out, sum)}
	description, _ := json.Marshal(about) // it has nothing without a form in JSON
	w.send(format.AppendHeader(nil))
	w.record(kindAbout, description)
	w.record(kindCatalog, nil)
	if _, err := w.Write(catalog); err != nil {
		return err
	}
	if err := shards(w.out); err != nil {
		w.record(kindFailure, []byte(err.Error()))
		return err
	}
	w.end(sum)
	return w.err
}

// A Share is one shard's part in a backup.
type Share struct {
	Number     uint32
	Recoveries uint64
	// After is an id that no pack of an earlier share exceeds.
	After uint64
}

// Write exports a shard, with one call of out for each record. lost is as for [backlog.Export].
func (s Share) Write(out io.Writer, from *shard.Offline, lost func(backlog.Loss) error) error {
	w, id := &sections{out: out}, s.After
	state, err := from.Export(backlog.Export{
		Pack: func() (uint64, *pack.Writer) {
			id++
			w.record(kindPack, record.AppendUint(nil, id))
			return id, pack.Stream(id, w)
		},
		Lost: lost,
	})
	if err == nil {
		w.record(kindState, record.AppendUints(nil, uint64(s.Number), s.Recoveries))
		_, err = w.Write(state)
	}
	return err
}

// sections keeps the first failure.
type sections struct {
	out    io.Writer
	buffer []byte
	err    error
}

func (w *sections) send(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

func (w *sections) frame(kind record.Kind, payload []byte) []byte {
	w.buffer, _ = record.Begin(w.buffer[:0], kind)
	w.buffer = record.End(append(w.buffer, payload...), 0)
	return w.buffer
}

func (w *sections) record(kind record.Kind, payload []byte) { w.send(w.frame(kind, payload)) }

// Write adds to the last section.
func (w *sections) Write(b []byte) (int, error) {
	for piece := range slices.Chunk(b, pieceSize) {
		w.record(kindPiece, piece)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(b), nil
}

func (w *sections) end(sum hash.Hash) {
	w.send(w.frame(kindEnd, make([]byte, sum.Size()))[:record.HeaderSize])
	w.send(sum.Sum(nil))
}
