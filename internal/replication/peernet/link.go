package peernet

import (
	"fmt"
	"io"
	"net"
	"sync"
)

const (
	// MaxFrame is the size of the largest frame. Sending a larger one breaks the link.
	MaxFrame = 1 << 30
	// maxReadAhead is how many bytes a link reads ahead of Receive, give or take one frame.
	maxReadAhead = 1 << 20
	// frameCost is counted for each such frame besides its bytes, so that empty ones are bounded too.
	frameCost = 32
	// directBytes is the most that Flush writes itself. It is well below writeSize, at which a write would wait.
	directBytes = 64 << 10
)

// A Link carries frames both ways between two nodes, or within one.
type Link struct {
	mesh     *Mesh
	peer     Identity
	done     chan struct{}
	stream   *stream // nil within a node
	otherEnd *Link   // set only within a node

	mu            sync.Mutex
	changed       sync.Cond // of received or err
	received      [][]byte
	receivedBytes int
	sendQueue     [][]byte
	unwritten     int   // bytes in sendQueue, or being written
	err           error // why the link ended
}

func newLink(m *Mesh, peer Identity) *Link {
	l := &Link{mesh: m, peer: peer, done: make(chan struct{})}
	l.changed.L = &l.mu
	return l
}

// Peer returns who was at the other end when the link was made.
func (l *Link) Peer() Identity { return l.peer }

// Done is closed when the link ends. Frames that came before that may still await Receive.
func (l *Link) Done() <-chan struct{} { return l.done }

// Send queues frames, with no other sender's between them, and never blocks. Nobody may change a frame
// afterwards, but it may be read and sent again. On a link that has ended it does nothing.
func (l *Link) Send(frames ...[]byte) {
	if l.Queue(frames...) {
		l.stream.wakeWriter()
	}
}

// Queue is Send for a caller that will call Flush, if it is told that there is need.
func (l *Link) Queue(frames ...[]byte) (needsFlush bool) {
	size := 0
	for _, frame := range frames {
		size += len(frame)
		if len(frame) > MaxFrame {
			l.abort(errTooLarge(len(frame)))
			return false
		}
	}
	l.mu.Lock()
	open := l.err == nil
	if open && l.otherEnd == nil {
		l.sendQueue = append(l.sendQueue, frames...)
		l.unwritten += size
	}
	l.mu.Unlock()
	if open && l.otherEnd != nil {
		l.otherEnd.deliver(frames...)
	}
	return open && l.otherEnd == nil
}

// Flush has the queued frames written. It writes a few itself, which is quicker than waking another goroutine, but it never waits for
// the network.
func (l *Link) Flush() {
	if !l.stream.writeDirectly() {
		l.stream.wakeWriter()
	}
}

func errTooLarge(size int) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of %d between nodes", size, MaxFrame)
}

// Queued returns how many bytes of frames have yet to be written or, within a node, to be received.
func (l *Link) Queued() int {
	if l.otherEnd != nil {
		l.otherEnd.mu.Lock()
		defer l.otherEnd.mu.Unlock()
		return l.otherEnd.receivedBytes
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unwritten
}

// Receive waits for the next frame, which the caller may keep but not change. Its error wraps
// [ErrUnreachable], and also [io.EOF] if the peer closed the link or [net.ErrClosed] if this end did.
func (l *Link) Receive() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.received) == 0 {
		if l.err != nil {
			return nil, l.err
		}
		l.changed.Wait()
	}
	frame := l.received[0]
	l.received[0] = nil
	l.received = l.received[1:]
	l.receivedBytes -= len(frame)
	if l.readAhead() < maxReadAhead/2 {
		l.changed.Broadcast()
	}
	return frame, nil
}

// Close ends the link without blocking, and drops what this end has not received. What was sent
// before still reaches the peer, if the peer takes it within two seconds.
func (l *Link) Close() {
	first := l.end(net.ErrClosed)
	l.dropReceived()
	switch {
	case !first:
	case l.otherEnd != nil:
		l.abort(net.ErrClosed)
	default:
		l.stream.linger()
	}
}

// abort ends the link at once, whatever is unsent.
func (l *Link) abort(cause error) {
	l.end(cause)
	if l.otherEnd != nil {
		l.otherEnd.end(io.EOF)
		l.mesh.forget(l, l.otherEnd)
	} else {
		l.stream.hangUp()
	}
}

func (l *Link) end(cause error) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return false
	}
	l.err = unreachable(l.peer.String(), cause)
	close(l.done)
	l.changed.Broadcast()
	return true
}

func (l *Link) dropReceived() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.received, l.receivedBytes = nil, 0
}

func (l *Link) readAhead() int { return l.receivedBytes + frameCost*len(l.received) }

// awaitRoom waits until another frame may be read, and reports whether anybody wants it.
func (l *Link) awaitRoom() (wanted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.readAhead() >= maxReadAhead {
		l.changed.Wait()
	}
	return l.err == nil
}

func (l *Link) deliver(frames ...[]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		for _, frame := range frames {
			l.received = append(l.received, frame)
			l.receivedBytes += len(frame)
		}
		l.changed.Broadcast()
	}
}

// takeSendQueue swaps the queue for an empty one. No frame follows those of a link that has ended.
func (l *Link) takeSendQueue(empty [][]byte) (frames [][]byte, ended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	frames, l.sendQueue = l.sendQueue, empty
	return frames, l.err != nil
}

// takeShortSendQueue is takeSendQueue, unless the queue is long or the link has ended.
func (l *Link) takeShortSendQueue(empty [][]byte) (frames [][]byte, taken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || l.unwritten+frameCost*len(l.sendQueue) > directBytes {
		return empty, false
	}
	frames, l.sendQueue = l.sendQueue, empty
	return frames, true
}

func (l *Link) wrote(bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten -= bytes
}

func (l *Link) dropSendQueue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendQueue, l.unwritten = nil, 0
}
