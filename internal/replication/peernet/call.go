package peernet

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
)

// Call sends a node a request and waits for the response, without ever retrying. A handler's refusal comes back as one, and
// any other error of its as text. This node's own handler is called directly, so neither side may change what it has passed
// or received.
func Call[A, Q any](ctx context.Context, m *Mesh, node uint64, name string, request Q) (response A, err error) {
	if err := ctx.Err(); err != nil {
		return response, err
	}
	if self := m.self(); self.is(node) {
		return callLocal[A](ctx, m, self, name, request)
	}
	return callOn[A](ctx, m.callLinkTo(node), name, request)
}

// CallJoin calls a method of [HandleJoin] on whichever node is at an address, on a connection of its own.
func CallJoin[A, Q any](ctx context.Context, m *Mesh, address, name string, request Q) (A, error) {
	dialing, cancel := context.WithCancel(ctx)
	defer cancel()
	l := newCallLink()
	m.connect(l, func() (*Link, error) {
		link, err := m.dial(dialing, address, hello{Purpose: forJoining})
		if err == nil {
			context.AfterFunc(dialing, link.Close)
		}
		return link, err
	})
	response, err := callOn[A](ctx, l, name, request)
	if err != nil && ctx.Err() != nil {
		err = ctx.Err() // rather than the end of the link, which that caused
	}
	return response, err
}

// CallFromOutside is CallJoin for a program that has the secret, but is no node.
func CallFromOutside[A, Q any](ctx context.Context, network Network, secret []byte, address, name string, request Q) (none A, _ error) {
	m, err := newMesh(Options{Network: network, Secret: secret})
	if err != nil {
		return none, err
	}
	defer m.Close()
	return CallJoin[A](ctx, m, address, name, request)
}

func callLocal[A, Q any](caller context.Context, m *Mesh, self Identity, name string, request Q) (none A, err error) {
	h, err := m.handler(method{forCalls, name})
	if err != nil {
		return none, err
	}
	handle, ok := h.direct.(func(context.Context, Identity, Q) (A, error))
	if !ok {
		return none, fmt.Errorf("method %q is a %T, but was called as a %T", name, h.direct, handle)
	}
	if !m.beginWork() {
		return none, unreachable(self.String(), errClosed)
	}
	defer m.running.Done()
	ctx, release := m.untilClosed(caller)
	defer release()
	// The errors are those that another node's caller would get.
	switch response, err := handle(ctx, self, request); {
	case err == nil:
		return response, nil
	case caller.Err() != nil:
		return none, caller.Err()
	case ctx.Err() != nil:
		return none, unreachable(self.String(), errClosed)
	default:
		return none, failureOf(err).err()
	}
}

func callOn[A, Q any](ctx context.Context, l *callLink, name string, request Q) (response A, err error) {
	start := binary.AppendUvarint(callHeader(kindRequest, 0), uint64(len(name)))
	frame, err := encode(append(start, name...), request)
	if err != nil {
		return response, fmt.Errorf("cannot encode a request for %q: %w", name, err)
	}
	encoded, err := l.call(ctx, frame)
	if err != nil {
		return response, err
	}
	response, err = decode[A](encoded)
	if err != nil {
		err = fmt.Errorf("cannot decode the response of %q: %w", name, err)
	}
	return response, err
}

// A callLink is one attempt to have a link for calls, with the calls that wait on it.
type callLink struct {
	up   chan struct{} // closed once link is set
	link *Link
	down chan struct{} // closed once err is set
	err  error

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan reply
}

type reply struct {
	kind    byte
	encoded []byte
}

func newCallLink() *callLink {
	return &callLink{up: make(chan struct{}), down: make(chan struct{}), waiting: map[uint64]chan reply{}}
}

// callLinkTo returns a callLink that is not known to be broken. Callers that come together share one dial.
func (m *Mesh) callLinkTo(node uint64) *callLink {
	m.mu.Lock()
	l := m.callLinks[node]
	if l != nil && !l.broken() {
		m.mu.Unlock()
		return l
	}
	l = newCallLink()
	if _, known := m.peers[node]; known {
		m.callLinks[node] = l
	}
	m.mu.Unlock()
	m.connect(l, func() (*Link, error) {
		return m.dialPeer(context.Background(), hello{Expects: node, Purpose: forCalls})
	})
	return l
}

// Reaches says whether a link for calls to a node is open, and so has heard from it lately. It does not
// dial, so it is false for a node that nobody has called.
func (m *Mesh) Reaches(node uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	l := m.callLinks[node]
	return l != nil && isClosed(l.up) && !l.broken()
}

// connect dials in the background, and then dispatches the replies until the link ends.
func (m *Mesh) connect(l *callLink, dial func() (*Link, error)) {
	if !m.beginWork() {
		l.err = unreachable("the cluster", errClosed)
		close(l.down)
		return
	}
	go func() {
		defer m.running.Done()
		defer close(l.down)
		l.link, l.err = dial()
		if l.err == nil {
			close(l.up)
			l.err = l.dispatchReplies()
			l.link.Close()
		}
	}()
}

func (l *callLink) broken() bool { return isClosed(l.down) || isClosed(l.up) && isClosed(l.link.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (l *callLink) dispatchReplies() error {
	for {
		kind, call, encoded, err := receiveCall(l.link)
		if err != nil {
			return err
		}
		if waiter := l.takeWaiter(call); waiter != nil {
			waiter <- reply{kind, encoded}
		}
	}
}

func (l *callLink) takeWaiter(call uint64) chan reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiter := l.waiting[call]
	delete(l.waiting, call)
	return waiter
}

// call numbers a request, sends it and returns the encoded response.
func (l *callLink) call(ctx context.Context, request []byte) ([]byte, error) {
	select {
	case <-l.up:
	case <-l.down:
		return nil, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	waiter := make(chan reply, 1)
	l.mu.Lock()
	l.last++
	call := l.last
	l.waiting[call] = waiter
	l.mu.Unlock()
	binary.BigEndian.PutUint64(request[1:], call)
	l.link.Send(request)

	select {
	case r := <-waiter:
		return r.result()
	case <-l.down:
		if len(waiter) > 0 {
			return (<-waiter).result()
		}
		return nil, l.err
	case <-ctx.Done():
		l.takeWaiter(call)
		l.link.Send(callHeader(kindCancel, call))
		return nil, ctx.Err()
	}
}

func (r reply) result() ([]byte, error) {
	if r.kind == kindResponse {
		return r.encoded, nil
	}
	failed, err := decode[failure](r.encoded)
	if err != nil {
		return nil, fmt.Errorf("cannot decode why a call failed: %w", err)
	}
	return nil, failed.err()
}
