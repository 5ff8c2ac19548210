package wal

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	maxSpares = 6
	// pageSize is the least that is worth calling a segment on a disk that is nearly full.
	pageSize = 4 << 10
	// prewriteBurst is how much is prewritten between syncs, and so the most that a commit can
	// find ahead of it in the disk's queue.
	prewriteBurst = 8 * chunkSize
	// retryDelay is the pause before another try at a segment for which there was no space or
	// no descriptor.
	retryDelay = 100 * time.Millisecond
)

// A supply owns the log's directory. It keeps the next segment ready, so that the writer can switch without opening a
// file, allocating disk space or syncing the directory. It recycles released segments as spares, since overwriting a
// file syncs much faster than growing one.
type supply struct {
	fs          vfs.FS
	dir         string
	segmentSize int64
	fault       *fault

	next     atomic.Pointer[segment] // nil until the latest request is fulfilled
	hurry    atomic.Bool             // the segment is needed now, prewritten or not
	requests chan segmentRequest
	stop     chan struct{}
	worker   sync.WaitGroup

	mu       sync.Mutex // held across I/O; guards the directory and what follows
	spares   []uint64   // their numbers, ascending
	newest   uint64     // the number of the newest file that is named as a segment
	reached  uint64     // as in the name of that file, or zero
	unsynced bool       // the directory may have changes that are not durable
}

// A segmentRequest asks the supply for the next segment.
type segmentRequest struct {
	header
	size     int64
	prewrite bool
}

func newSupply(fs vfs.FS, dir string, segmentSize int64, spares []uint64, fault *fault) *supply {
	return &supply{
		fs: fs, dir: dir, segmentSize: segmentSize, fault: fault,
		requests: make(chan segmentRequest, 1), stop: make(chan struct{}),
		spares: spares,
	}
}

func (s *supply) start() {
	s.worker.Go(func() {
		for r := range s.requests {
			for vfs.IsTransient(s.fulfil(r)) {
				select {
				case <-time.After(retryDelay):
				case <-s.stop:
					return
				}
			}
		}
	})
}

// request never blocks, because the writer requests a segment only when it takes the previous one.
func (s *supply) request(r segmentRequest) {
	s.next.Store(nil)
	s.hurry.Store(false)
	s.requests <- r
}

func (s *supply) fulfil(r segmentRequest) error {
	return s.locked(func() error {
		next, err := s.prepare(r)
		s.next.Store(next)
		return err
	})
}

// close returns the log's fault, if it has one, and leaves it with ErrClosed otherwise.
func (s *supply) close() error {
	s.hurry.Store(true)
	close(s.requests)
	close(s.stop)
	s.worker.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.fault.get()
	_ = s.fault.note(ErrClosed)
	if next := s.next.Load(); next != nil {
		return cmp.Or(err, next.file.Close())
	}
	return err
}

// locked does work on the directory, unless the log has failed.
func (s *supply) locked(work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.fault.get(); err != nil {
		return err
	}
	return s.fault.note(work())
}

func (s *supply) syncDir() error {
	if !s.unsynced {
		return nil
	}
	err := s.fs.SyncDir(s.dir)
	s.unsynced = err != nil
	return err
}

// prepare makes and opens a segment. After a transient error it carries on where it stopped.
func (s *supply) prepare(r segmentRequest) (*segment, error) {
	// On a full disk the next segment matters more than this note, which is tried again with the segment after.
	if err := s.noteReached(r.number - 1); err != nil && !vfs.IsTransient(err) {
		return nil, err
	}
	if s.newest < r.number {
		// A spare must not be overwritten while a crash could bring it back as a segment.
		if err := s.syncDir(); err != nil {
			return nil, err
		}
		path, err := s.formatSpare(r)
		if err != nil {
			return nil, err
		}
		if err := s.fs.Rename(path, filePath(s.dir, r.number, segmentSuffix)); err != nil {
			return nil, err
		}
		s.spares, s.newest, s.unsynced = s.spares[:len(s.spares)-1], r.number, true
	}
	if err := s.syncDir(); err != nil {
		return nil, err
	}
	return openSegment(s.fs, s.dir, r.header)
}

// noteReached records that a segment exists, so that losing the newest segments is not mistaken for a shorter log.
func (s *supply) noteReached(number uint64) error {
	if number <= s.reached {
		return nil
	}
	path := filePath(s.dir, number, reachedSuffix)
	if s.reached != 0 {
		if err := s.fs.Rename(filePath(s.dir, s.reached, reachedSuffix), path); err != nil {
			return err
		}
	} else if file, err := s.fs.Create(path); err != nil {
		return err
	} else if err := file.Close(); err != nil {
		return err
	}
	s.reached, s.unsynced = number, true
	return nil
}

// formatSpare grows the last spare to the requested size and writes its header. It creates a spare if there is none.
func (s *supply) formatSpare(r segmentRequest) (path string, err error) {
	open, number := s.fs.Create, s.unusedSpare()
	if len(s.spares) > 0 {
		open, number = s.fs.OpenWrite, s.spares[len(s.spares)-1]
	}
	path = filePath(s.dir, number, spareSuffix)
	file, err := open(path)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if len(s.spares) == 0 {
		s.spares = append(s.spares, number)
	}
	if err := s.grow(file, r); err != nil {
		return "", err
	}
	if err := (&segment{file: file}).writeHeader(r.header); err != nil {
		return "", err
	}
	return path, file.Sync()
}

func (s *supply) unusedSpare() uint64 {
	if len(s.spares) == 0 {
		return 1
	}
	return s.spares[len(s.spares)-1] + 1
}

// grow extends a file to the requested size. It takes at most half of the free space, because a checkpoint needs some,
// and on a full disk it leaves a file that has any room as it is.
func (s *supply) grow(file vfs.File, r segmentRequest) error {
	from, err := file.Size()
	if err != nil || from >= r.size {
		return err
	}
	free, err := s.fs.FreeSpace(s.dir)
	if err != nil {
		return err
	}
	size := max(min(r.size, from+free/2), min(r.size, pageSize))
	if err := file.Allocate(size); err != nil {
		if from >= pageSize && vfs.IsTransient(err) {
			return nil
		}
		return err
	}
	// Reserved blocks are not enough: the first write to each changes the file's metadata, which
	// makes the sync after it wait for the file system's journal.
	for offset := from; r.prewrite && offset < size && !s.hurry.Load(); offset += chunkSize {
		if offset > from && (offset-from)%prewriteBurst == 0 {
			if err := file.Sync(); err != nil {
				return err
			}
		}
		if _, err := file.WriteAt(zeros[:min(chunkSize, size-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}

// recycle turns a segment into a spare, or deletes it if there are enough spares or it is oversized.
func (s *supply) recycle(number uint64, size int64) error {
	path := filePath(s.dir, number, segmentSuffix)
	s.unsynced = true
	if len(s.spares) >= maxSpares || size > 2*s.segmentSize {
		return s.fs.Remove(path)
	}
	spare := s.unusedSpare()
	if err := s.fs.Rename(path, filePath(s.dir, spare, spareSuffix)); err != nil {
		return err
	}
	s.spares = append(s.spares, spare)
	return nil
}

func (s *supply) trim() error {
	keep := 0
	if s.next.Load() == nil {
		keep = 1
	}
	for len(s.spares) > keep {
		s.unsynced = true
		if err := s.fs.Remove(filePath(s.dir, s.spares[0], spareSuffix)); err != nil {
			return err
		}
		s.spares = s.spares[1:]
	}
	return s.syncDir()
}

// makeRoom is for a writer that ran out of space. If the next segment was no help, then its
// records are larger than a segment, and the spares hold space that only deleting them can give.
func (s *supply) makeRoom() {
	if s.next.Load() != nil && s.mu.TryLock() {
		defer s.mu.Unlock()
		if s.fault.get() == nil {
			_ = s.fault.note(s.trim())
		}
	}
}
