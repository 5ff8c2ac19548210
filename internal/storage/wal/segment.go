package wal

import (
	"errors"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// chunkSize is the unit in which files are scanned and filled.
const chunkSize = 256 << 10

var zeros [chunkSize]byte

// segment is a segment that is open for writing.
type segment struct {
	header // as last written
	file   vfs.File
	size   int64 // of the file
	end    int64 // of the frames that are synced

	encoded [headerSize]byte
}

func openSegment(fs vfs.FS, dir string, h header) (*segment, error) {
	file, err := fs.OpenWrite(filePath(dir, h.number, segmentSuffix))
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &segment{header: h, file: file, size: size, end: headerSize}, nil
}

func (s *segment) writeHeader(h header) error {
	h.encode(&s.encoded)
	if _, err := s.file.WriteAt(s.encoded[:], 0); err != nil {
		return err
	}
	s.header = h
	return nil
}

// used is the number of bytes that the synced frames take.
func (s *segment) used() int64 { return s.end - headerSize }
