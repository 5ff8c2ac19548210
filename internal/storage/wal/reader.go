package wal

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// storedSegment is a segment as it was found on disk.
type storedSegment struct {
	header
	path string
	size int64
}

func readHeader(fs vfs.FS, dir string, number uint64) (storedSegment, error) {
	s := storedSegment{path: filePath(dir, number, segmentSuffix)}
	file, err := fs.Open(s.path)
	if err != nil {
		return s, err
	}
	defer file.Close()
	s.size, err = file.Size()
	if err != nil {
		return s, err
	}
	head := make([]byte, min(s.size, headerSize))
	if err := readAt(file, head, 0); err != nil {
		return s, err
	}
	s.header, err = decodeHeader(s.path, head)
	if err != nil {
		return s, err
	}
	if s.number != number {
		return s, s.damage(record.FileHeaderSize, "it says that it is segment %x", s.number)
	}
	return s, nil
}

func readAt(file io.ReaderAt, into []byte, offset int64) error {
	if n, err := file.ReadAt(into, offset); n < len(into) {
		return err
	}
	return nil
}

func (s storedSegment) damage(offset int64, cause string, args ...any) error {
	return &record.DamageError{Path: s.path, Offset: offset, Cause: fmt.Sprintf(cause, args...)}
}

// tail is how a segment's frames end.
type tail struct {
	end    int64 // of the intact frames
	synced int64 // the furthest that anything says the segment was synced
	torn   bool  // there are frames, whole or not, past end
}

// replay passes on the records that lie intact between a tail and limit, up to the first that does not.
func (s storedSegment) replay(file io.ReaderAt, t tail, limit int64, visit func([]byte) error) (tail, error) {
	limit = max(t.end, min(limit, s.size))
	in := bufio.NewReaderSize(io.NewSectionReader(file, t.end, limit-t.end), int(min(chunkSize, limit)))
	head := make([]byte, frameSize)
	for limit-t.end >= frameSize {
		if _, err := io.ReadFull(in, head); err != nil {
			return t, err
		}
		f, valid := decodeFrame(head, s.salt, t.end)
		if !valid || int64(f.length) > limit-t.end-frameSize {
			break
		}
		payload := make([]byte, f.length)
		if _, err := io.ReadFull(in, payload); err != nil {
			return t, err
		}
		if record.Checksum(0, payload) != f.checksum {
			break
		}
		if err := visit(payload); err != nil {
			return t, fmt.Errorf("replay %s at offset %d: %w", s.path, t.end, err)
		}
		t.end += frameSize + int64(f.length)
		t.synced = max(t.synced, f.synced)
	}
	return t, nil
}

// searchTail looks past the intact frames for others, which tell how far the segment was synced.
func (s storedSegment) searchTail(file io.ReaderAt, t tail) (tail, error) {
	salt := le.AppendUint64(nil, s.salt)
	// Chunks overlap, so that a frame that straddles two is whole in the first.
	buffer := make([]byte, min(chunkSize+frameSize, s.size))
	for offset := t.end; offset < s.size; offset += chunkSize {
		chunk := buffer[:min(int64(len(buffer)), s.size-offset)]
		if err := readAt(file, chunk, offset); err != nil {
			return t, err
		}
		for at := 0; ; at++ {
			skip := bytes.Index(chunk[at:], salt)
			if skip < 0 {
				break
			}
			at += skip
			t.torn = true
			if f, valid := decodeFrame(chunk[at:], s.salt, offset+int64(at)); valid {
				t.synced = max(t.synced, f.synced)
			}
		}
	}
	return t, nil
}

// read replays a segment and checks that nothing synced is missing from it. The successor is nil
// for the last segment that was begun.
func (s storedSegment) read(fs vfs.FS, successor *storedSegment, visit func([]byte) error) (t tail, err error) {
	file, err := fs.Open(s.path)
	if err != nil {
		return t, err
	}
	defer file.Close()
	t = tail{end: headerSize, synced: s.synced}
	if successor != nil {
		t, err = s.replay(file, t, successor.previousEnd, visit)
		t.synced = max(t.synced, successor.previousEnd)
	} else {
		t, err = s.replay(file, t, s.size, visit)
		if err == nil {
			t, err = s.searchTail(file, t)
		}
	}
	if err == nil && t.end < t.synced {
		err = s.missingRecords(t)
	}
	return t, err
}

func (s storedSegment) missingRecords(t tail) error {
	return s.damage(t.end, "there is no intact record here, but the file was synced up to offset %d", t.synced)
}
