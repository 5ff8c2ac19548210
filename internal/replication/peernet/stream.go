package peernet

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
)

// After the hellos, each direction of a connection is a series of
//
//	length (4, big-endian) | frame
//
// in which two lengths that no frame can have stand alone.
const (
	markPing    = 1<<32 - 1
	markGoodbye = 1<<32 - 2
)

const (
	// recordSize is the most that one TLS record holds.
	recordSize = 16 << 10
	// maxPrealloc is the most that is allocated for a frame before any of its bytes have come. Few frames are larger.
	maxPrealloc = 16 << 20
)

// A stream moves a link's frames over a connection. Its TLS is never closed, only its socket:
// the goodbye does the work of TLS's closing alert.
type stream struct {
	link   *Link
	socket *socket
	tls    *tls.Conn
	wake   chan struct{}

	writing sync.Mutex    // is held by the writer during a write, and only ever tried by others
	out     *bufio.Writer // which keeps its first error for Flush
	frames  [][]byte      // scratch

	mu          sync.Mutex
	hungUp      bool
	lingerTimer *time.Timer
}

func (s *stream) wakeWriter() {
	notify.Signal(s.wake)
}

// linger lets the writer finish. The peer hangs up when it reads the goodbye: closing the socket
// first, with a ping unread, would reset the connection and lose the last frames.
func (s *stream) linger() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hungUp {
		s.lingerTimer = time.AfterFunc(maxSilence, s.hangUp)
		s.wakeWriter()
	}
}

func (s *stream) hangUp() {
	s.mu.Lock()
	s.hungUp = true
	if s.lingerTimer != nil {
		s.lingerTimer.Stop()
	}
	s.mu.Unlock()
	s.socket.Close()
	s.wakeWriter()
}

// run returns when the connection is over.
func (s *stream) run() {
	var writer sync.WaitGroup
	writer.Go(func() {
		if err := s.write(); err != nil {
			s.link.abort(err)
		}
	})
	s.link.abort(readFrames(s.tls, s.link))
	writer.Wait()
	s.link.dropSendQueue()
}

// readFrames returns why no more come.
func readFrames(in io.Reader, to *Link) error {
	var header [4]byte
	for {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return unexpectedEOF(err)
		}
		var err error
		switch length := binary.BigEndian.Uint32(header[:]); {
		case length == markPing:
		case length == markGoodbye:
			return io.EOF
		case length > MaxFrame:
			return errTooLarge(int(length))
		case to.awaitRoom():
			var frame []byte
			frame, err = readFrame(in, int(length))
			if err == nil {
				to.deliver(frame)
			}
		default:
			_, err = io.CopyN(io.Discard, in, int64(length))
		}
		if err != nil {
			return unexpectedEOF(err)
		}
	}
}

func readFrame(in io.Reader, length int) ([]byte, error) {
	start := newFrame(min(length, maxPrealloc))
	if _, err := io.ReadFull(in, start); err != nil || length == len(start) {
		return start, err
	}
	frame := newFrame(length)
	_, err := io.ReadFull(in, frame[copy(frame, start):])
	return frame, err
}

// newFrame gives a large frame spare capacity, so that its receiver can add a little without copying it.
func newFrame(length int) []byte { return make([]byte, length, length+min(length/recordSize, 4)*64) }

// unexpectedEOF leaves io.EOF to mean that the peer said goodbye.
func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *stream) write() error {
	idle := time.NewTimer(clock.UntilTick(pingEvery))
	defer idle.Stop()
	for ; ; idle.Reset(clock.UntilTick(pingEvery)) {
		ping := false
		select {
		case <-s.wake:
		case <-idle.C:
			ping = true
		}
		if ended, err := s.writeQueued(ping); ended || err != nil {
			return err
		}
	}
}

func (s *stream) writeQueued(ping bool) (ended bool, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if ping {
		s.mark(markPing)
	}
	s.frames, ended = s.link.takeSendQueue(s.frames[:0])
	left := s.encodeFrames()
	if ended {
		s.mark(markGoodbye)
	}
	if err := s.output().Flush(); err != nil {
		return ended, err
	}
	defer s.link.wrote(left)
	return ended, s.socket.flush(1)
}

// writeDirectly does the writer's work, if there is little and the socket takes it without waiting. It says whether all is written.
func (s *stream) writeDirectly() bool {
	if !s.writing.TryLock() {
		return false
	}
	defer s.writing.Unlock()
	if !s.socket.takesDirectWrites() {
		return false
	}
	var short bool
	s.frames, short = s.link.takeShortSendQueue(s.frames[:0])
	if !short {
		return false
	}
	defer s.link.wrote(s.encodeFrames())
	return s.output().Flush() == nil && s.socket.flushWithoutWaiting()
}

func (s *stream) output() *bufio.Writer {
	if s.out == nil {
		s.out = bufio.NewWriterSize(recordWriter{s}, recordSize)
	}
	return s.out
}

func (s *stream) mark(length uint32) {
	out := s.output()
	_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), length))
}

// encodeFrames passes the frames that were taken to the output. It returns those of their bytes that the link still counts as
// unwritten.
func (s *stream) encodeFrames() (left int) {
	for i, frame := range s.frames {
		s.mark(uint32(len(frame)))
		_, _ = s.output().Write(frame)
		s.frames[i] = nil
		left += len(frame)
		if left >= writeSize {
			s.link.wrote(left)
			left = 0
		}
	}
	return left
}

// A recordWriter encrypts one TLS record at a time, and writes whenever enough have gathered.
type recordWriter struct{ *stream }

func (s recordWriter) Write(p []byte) (int, error) {
	for record := range slices.Chunk(p, recordSize) {
		if _, err := s.tls.Write(record); err != nil {
			return 0, err
		}
		if err := s.socket.flush(writeSize); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
