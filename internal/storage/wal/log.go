package wal

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	defaultSegmentSize = 16 << 20
	// firstSegmentSize keeps a small node small. Segments grow with what the log has taken.
	firstSegmentSize = 1 << 20
	// floodRate, in bytes a second, is where prewriting stops paying: it would take half of the
	// disk's bandwidth, and released segments will soon come back for reuse.
	floodRate = 100 << 20
)

// ErrClosed is the error of a log that has been closed.
var ErrClosed = errors.New("the write-ahead log is closed")

// Options tunes a log. The zero value is ready for use.
type Options struct {
	// SegmentSize is the size to which segments grow, by default 16 MiB. It is not a limit: a
	// segment takes all of one Sync, and goes on taking more until the next is ready.
	SegmentSize int64
	// Logger is warned of a torn tail. The default discards.
	Logger *slog.Logger
}

// Log is an open write-ahead log.
type Log struct {
	// These belong to the writer.
	batch   batch
	current *segment
	begunAt time.Time
	closed  bool

	supply *supply
	fault  fault

	// A position counts the bytes of frames, from the oldest that Open found.
	synced, released atomic.Uint64

	mu     sync.Mutex
	sealed []sealedSegment // oldest first
}

// sealedSegment is a segment whose successor is durably begun.
type sealedSegment struct {
	number uint64
	size   int64  // of the file
	end    uint64 // the position after its last record
}

// Open opens the log in dir, or makes one, and calls replay for each record, oldest first. The
// payload is replay's to keep. An error from replay ends Open with nothing changed on disk.
// Damage may come to light after some records have been replayed.
func Open(fs vfs.FS, dir string, opts Options, replay func(payload []byte) error) (*Log, error) {
	if err := fs.MkdirAll(dir); err != nil {
		return nil, err
	}
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{}
	l.supply = newSupply(fs, dir, cmp.Or(opts.SegmentSize, defaultSegmentSize), fileNumbers(names, spareSuffix), &l.fault)
	numbers := fileNumbers(names, segmentSuffix)
	l.supply.reached = highest(fileNumbers(names, reachedSuffix))
	if l.supply.reached > highest(numbers) {
		return nil, missingSegment(dir, l.supply.reached)
	}
	if len(numbers) > 0 {
		err = l.recover(numbers, replay, cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)))
	} else {
		l.current, err = l.supply.prepare(segmentRequest{
			header: header{number: 1, salt: newSalt(), synced: headerSize},
			size:   l.nextSize(),
		})
	}
	if err != nil {
		return nil, err
	}
	l.begunAt = time.Now()
	l.supply.start()
	l.requestNext(true)
	return l, nil
}

func highest(numbers []uint64) uint64 { return slices.Max(append([]uint64{0}, numbers...)) }

// Append buffers a record whose payload is head followed by data. It copies head; data must not
// change until Sync returns. A payload longer than MaxRecord fails the log.
func (l *Log) Append(head, data []byte) {
	if length := len(head) + len(data); length > MaxRecord {
		_ = l.fault.note(fmt.Errorf("a record of %d bytes exceeds the log's limit of %d", length, MaxRecord))
		return
	}
	l.batch.add(head, data)
}

// Sync makes the appended records durable. After an error for which vfs.IsTransient holds they
// are still buffered, and Sync may be called again. Any other error is final, and every later
// call returns it.
func (l *Log) Sync() error {
	if err := l.fault.get(); err != nil || l.batch.size == 0 {
		return err
	}
	err := l.fault.note(l.commit())
	if vfs.IsTransient(err) {
		l.batch.copyData()
		l.supply.makeRoom()
	}
	return err
}

func (l *Log) commit() error {
	next := l.successor(l.batch.size)
	if next == nil {
		if err := l.batch.writeTo(l.current); err != nil {
			return err
		}
		if err := l.current.file.Sync(); err != nil {
			return err
		}
	} else {
		if err := l.begin(next); err != nil {
			return err
		}
		// Switch even if the records do not fit, so that the old segment can be released to make room for them.
		unwritten := l.batch.writeTo(next)
		if err := l.switchTo(next); err != nil {
			return err
		}
		if unwritten != nil {
			return unwritten
		}
	}
	l.current.end += l.batch.size
	l.current.size = max(l.current.size, l.current.end)
	l.synced.Add(uint64(l.batch.size))
	l.batch.reset()
	return nil
}

// successor returns the segment to switch to for writing size bytes, or nil to stay.
func (l *Log) successor(size int64) *segment {
	if l.current.end+size <= l.current.size {
		return nil
	}
	next := l.supply.next.Load()
	if next == nil {
		l.supply.hurry.Store(true)
	} else if l.current.used() == 0 && next.size <= l.current.size {
		return nil // it has no more room than this one
	}
	return next
}

func (l *Log) begin(next *segment) error {
	return next.writeHeader(header{number: next.number, salt: newSalt(), previousEnd: l.current.end, synced: headerSize})
}

// switchTo syncs a segment that has been begun, seals the current one, and makes the new one current.
func (l *Log) switchTo(next *segment) error {
	if err := next.file.Sync(); err != nil {
		return err
	}
	left, took := l.current, time.Since(l.begunAt)
	l.current, l.begunAt = next, time.Now()
	l.seal(left.number, left.size)
	l.requestNext(float64(left.used()) < floodRate*took.Seconds())
	_ = left.file.Close() // its records are synced, so an error here loses nothing
	return nil
}

func (l *Log) seal(number uint64, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = append(l.sealed, sealedSegment{number: number, size: size, end: l.synced.Load()})
}

func (l *Log) requestNext(prewrite bool) {
	l.supply.request(segmentRequest{header: header{number: l.current.number + 1}, size: l.nextSize(), prewrite: prewrite})
}

func (l *Log) nextSize() int64 {
	return min(l.supply.segmentSize, max(firstSegmentSize, int64(l.synced.Load())))
}

// Idle records how far the log is synced, so that damage to its latest records cannot pass for a
// torn tail. It syncs once if there is anything new to record. A full disk is not an error: the
// next Idle tries again.
func (l *Log) Idle() error {
	l.batch.shrink()
	if err := l.fault.get(); err != nil {
		return err
	}
	if err := l.fault.note(l.recordSynced()); !vfs.IsTransient(err) {
		return err
	}
	return nil
}

func (l *Log) recordSynced() error {
	// Leaving a full segment records its end just as well, and lets it be released.
	if next := l.successor(frameSize); next != nil {
		if err := l.begin(next); err != nil {
			return err
		}
		return l.switchTo(next)
	}
	h := l.current.header
	if h.synced == l.current.end {
		return nil
	}
	h.synced = l.current.end
	if err := l.current.writeHeader(h); err != nil {
		return err
	}
	return l.current.file.Sync()
}

// Mark returns, for Release, the point after everything synced so far, replayed records included.
// It means nothing to a log that was opened again.
func (l *Log) Mark() uint64 { return l.synced.Load() }

// Release gives up the segments that hold only records synced before mark was taken, but never
// the one being written. After an error for which vfs.IsTransient holds it may be called again.
func (l *Log) Release(mark uint64) error {
	return l.supply.locked(func() error {
		// Each iteration first makes the previous one durable, or a crash could leave a gap.
		for {
			if err := l.supply.syncDir(); err != nil {
				return err
			}
			oldest, found := l.oldest()
			if !found || oldest.end > mark {
				return nil
			}
			if err := l.supply.recycle(oldest.number, oldest.size); err != nil {
				return err
			}
			l.released.Store(oldest.end)
			l.mu.Lock()
			l.sealed = l.sealed[1:]
			l.mu.Unlock()
		}
	})
}

func (l *Log) oldest() (_ sealedSegment, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.sealed) == 0 {
		return sealedSegment{}, false
	}
	return l.sealed[0], true
}

// Size is the number of bytes that a restart would replay: the payloads and 28 for each record.
func (l *Log) Size() int64 {
	released := l.released.Load() // first, so that it cannot have passed synced
	return int64(l.synced.Load() - released)
}

// Sealed is the disk space that Release could free: the bytes of the segments before the one being written.
func (l *Log) Sealed() (bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sealed {
		bytes += s.size
	}
	return bytes
}

// Trim deletes the spare files but one, the next segment.
func (l *Log) Trim() error { return l.supply.locked(l.supply.trim) }

// Close syncs what was appended, records how far the log is synced, and closes its files, which
// it does even if the log has failed.
func (l *Log) Close() error {
	if l.closed {
		return ErrClosed
	}
	l.closed = true
	err := cmp.Or(l.Sync(), l.Idle())
	return cmp.Or(err, l.supply.close(), l.current.file.Close())
}

// A fault keeps the first error that the log cannot recover from, whichever goroutine met it.
type fault struct{ first atomic.Pointer[error] }

func (f *fault) get() error {
	if first := f.first.Load(); first != nil {
		return *first
	}
	return nil
}

// note returns err, and keeps it if it is final.
func (f *fault) note(err error) error {
	if err != nil && !vfs.IsTransient(err) {
		f.first.CompareAndSwap(nil, new(err))
	}
	return err
}
