package wal

import (
	"bytes"
	"errors"
	"log/slog"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// recover replays the segments and makes the last one ready for more. It writes nothing until all
// of them have proved sound, and it needs no disk space, so a node can start on a full disk.
func (l *Log) recover(numbers []uint64, replay func([]byte) error, logger *slog.Logger) error {
	fs, dir := l.supply.fs, l.supply.dir
	begun, err := readHeaders(fs, dir, numbers)
	if err != nil {
		return err
	}
	last := begun[len(begun)-1]
	for i, s := range begun[:len(begun)-1] {
		t, err := s.read(fs, &begun[i+1], replay)
		if err != nil {
			return err
		}
		l.synced.Add(uint64(t.end - headerSize))
		l.seal(s.number, s.size)
	}
	t, err := last.read(fs, nil, replay)
	if err != nil {
		return err
	}
	l.synced.Add(uint64(t.end - headerSize))

	// A process that was killed may have left renames that only the kernel's cache knows of.
	if err := fs.SyncDir(dir); err != nil {
		return err
	}
	l.supply.newest = numbers[len(numbers)-1]
	l.current, err = openSegment(fs, dir, last.header)
	if err != nil {
		return err
	}
	if err := l.current.resume(t); err != nil {
		return errors.Join(err, l.current.file.Close())
	}
	if t.torn {
		logger.Warn("cut records that were never synced from the end of the log", "file", last.path, "offset", t.end)
	}
	return nil
}

// readHeaders returns the segments that were begun: all of them, or all but the last.
func readHeaders(fs vfs.FS, dir string, numbers []uint64) ([]storedSegment, error) {
	segments := make([]storedSegment, len(numbers))
	for i, number := range numbers {
		var err error
		segments[i], err = readHeader(fs, dir, number)
		if err != nil {
			return nil, err
		}
	}
	for i, s := range segments[:len(segments)-1] {
		if numbers[i+1] != s.number+1 {
			return nil, missingSegment(dir, s.number+1)
		}
		if !s.begun() {
			return nil, s.damage(record.FileHeaderSize, "it was never begun, yet another segment follows it")
		}
	}
	if last := segments[len(segments)-1]; !last.begun() {
		segments = segments[:len(segments)-1]
		if len(segments) == 0 {
			return nil, missingSegment(dir, last.number-1)
		}
	}
	return segments, nil
}

func missingSegment(dir string, number uint64) error {
	return &record.DamageError{Path: filePath(dir, number, segmentSuffix), Cause: "this segment of the log is missing"}
}

// resume makes the intact frames durable, and wipes what follows them so that it cannot join up
// with frames yet to be written.
//
// Syncing is not enough for the former. If the last process ended on a failed sync, Linux may
// still serve the pages that it could not write, as clean ones. So whatever is not known to be
// synced is written again.
func (s *segment) resume(t tail) error {
	if err := s.writeHeader(s.header); err != nil {
		return err
	}
	buffer := make([]byte, min(chunkSize, s.size))
	for offset := max(t.synced, headerSize); offset < s.size; offset += chunkSize {
		chunk := buffer[:min(chunkSize, s.size-offset)]
		if err := readAt(s.file, chunk, offset); err != nil {
			return err
		}
		intact := min(int64(len(chunk)), max(0, t.end-offset))
		if rest := chunk[intact:]; bytes.Equal(rest, zeros[:len(rest)]) {
			chunk = chunk[:intact]
		}
		if len(chunk) == 0 {
			continue
		}
		clear(chunk[intact:])
		if _, err := s.file.WriteAt(chunk, offset); err != nil {
			return err
		}
	}
	s.end = t.end
	return s.file.Sync()
}
