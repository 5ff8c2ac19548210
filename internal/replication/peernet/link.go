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
	// maxUnreceived is how far a link reads ahead of Receive, give or take one frame.
	maxUnreceived = 1 << 20
	// frameCost is counted for each such frame besides its bytes, so that empty ones are bounded too.
	frameCost = 32
)

// A Link carries frames both ways between two nodes, or within one.
type Link struct {
	mesh   *Mesh
	peer   Identity
	done   chan struct{}
	stream *stream // nil within a node
	twin   *Link   // the other end, within a node

	mu         sync.Mutex
	changed    sync.Cond // of inbox or err
	inbox      [][]byte
	inboxBytes int
	outbox     [][]byte
	unwritten  int   // bytes in the outbox or in the writer's hands
	err        error // why the link ended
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
	size := 0
	for _, frame := range frames {
		size += len(frame)
		if len(frame) > MaxFrame {
			l.abort(errTooLarge(len(frame)))
			return
		}
	}
	l.mu.Lock()
	open := l.err == nil
	if open && l.twin == nil {
		l.outbox = append(l.outbox, frames...)
		l.unwritten += size
	}
	l.mu.Unlock()
	switch {
	case !open:
	case l.twin != nil:
		l.twin.deliver(frames...)
	default:
		l.stream.wakeWriter()
	}
}

func errTooLarge(size int) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of %d between nodes", size, MaxFrame)
}

// Queued returns how many bytes of frames have yet to be written or, within a node, to be received.
func (l *Link) Queued() int {
	if l.twin != nil {
		l.twin.mu.Lock()
		defer l.twin.mu.Unlock()
		return l.twin.inboxBytes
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
	for len(l.inbox) == 0 {
		if l.err != nil {
			return nil, l.err
		}
		l.changed.Wait()
	}
	frame := l.inbox[0]
	l.inbox[0] = nil
	l.inbox = l.inbox[1:]
	l.inboxBytes -= len(frame)
	if l.unreceived() < maxUnreceived/2 {
		l.changed.Broadcast()
	}
	return frame, nil
}

// Close ends the link without blocking, and drops what this end has not received. What was sent
// before still reaches the peer, if the peer takes it within two seconds.
func (l *Link) Close() {
	first := l.end(net.ErrClosed)
	l.dropInbox()
	switch {
	case !first:
	case l.twin != nil:
		l.abort(net.ErrClosed)
	default:
		l.stream.linger()
	}
}

// abort ends the link at once, whatever is unsent.
func (l *Link) abort(cause error) {
	l.end(cause)
	if l.twin != nil {
		l.twin.end(io.EOF)
		l.mesh.forget(l, l.twin)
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

func (l *Link) dropInbox() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox, l.inboxBytes = nil, 0
}

func (l *Link) unreceived() int { return l.inboxBytes + frameCost*len(l.inbox) }

// awaitRoom waits until another frame may be read, and reports whether anybody wants it.
func (l *Link) awaitRoom() (wanted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.unreceived() >= maxUnreceived {
		l.changed.Wait()
	}
	return l.err == nil
}

func (l *Link) deliver(frames ...[]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		for _, frame := range frames {
			l.inbox = append(l.inbox, frame)
			l.inboxBytes += len(frame)
		}
		l.changed.Broadcast()
	}
}

// takeOutbox swaps the outbox for an empty one. No frame follows those of a link that has ended.
func (l *Link) takeOutbox(empty [][]byte) (frames [][]byte, ended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	frames, l.outbox = l.outbox, empty
	return frames, l.err != nil
}

func (l *Link) wrote(bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten -= bytes
}

func (l *Link) dropOutbox() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox, l.unwritten = nil, 0
}
