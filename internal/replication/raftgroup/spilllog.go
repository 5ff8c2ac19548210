package raftgroup

import (
	"fmt"
	"io/fs"
	"sort"
	"sync"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// spillFileSize is the size at which another file is begun. Disk is freed a file at a time.
const spillFileSize = 128 << 20

// A spillLog is a long run of bytes in scratch files, which are neither synced nor read after a restart.
type spillLog struct {
	fs         vfs.FS
	pathPrefix string
	files      []spillFile
}

type spillFile struct {
	vfs.File
	from, to int64
}

func (s *spillLog) path(from int64) string { return fmt.Sprintf("%s-%x.entries", s.pathPrefix, from) }

// put adds data at an offset that follows all earlier ones. It releases lock while it waits for the disk.
func (s *spillLog) put(offset int64, data []byte, lock sync.Locker) (err error) {
	if len(data) == 0 {
		return nil
	}
	if n := len(s.files); n == 0 || offset-s.files[n-1].from >= spillFileSize {
		lock.Unlock()
		file, err := s.fs.Create(s.path(offset))
		lock.Lock()
		if err != nil {
			return err
		}
		s.files = append(s.files, spillFile{File: file, from: offset})
	}
	f := &s.files[len(s.files)-1]
	f.to = offset + int64(len(data))
	lock.Unlock()
	defer lock.Lock()
	_, err = f.WriteAt(data, offset-f.from)
	return err
}

func (s *spillLog) get(offset int64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	i := sort.Search(len(s.files), func(i int) bool { return s.files[i].to > offset })
	if i == len(s.files) {
		return fs.ErrNotExist
	}
	if n, err := s.files[i].ReadAt(data, offset-s.files[i].from); n < len(data) {
		return err
	}
	return nil
}

// discard deletes the files that hold nothing from an offset on.
func (s *spillLog) discard(before int64) {
	for len(s.files) > 0 && s.files[0].to <= before {
		_, _ = s.files[0].Close(), s.fs.Remove(s.path(s.files[0].from)) // the next start removes what is left
		s.files = s.files[1:]
	}
}

func (s *spillLog) clear() {
	if n := len(s.files); n > 0 {
		s.discard(s.files[n-1].to)
	}
}
