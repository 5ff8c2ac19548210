package peernet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// The frames of a link for calls are
//
//	request:  kind (1) | call (8) | length of the method's name (uvarint) | name | value
//	cancel:   kind (1) | call (8)
//	response: kind (1) | call (8) | value
//	failure:  kind (1) | call (8) | value
//
// where a value is as in encoding.go.
const (
	kindRequest byte = iota + 1
	kindCancel
	kindResponse
	kindFailure

	callHeaderSize = 9
)

var errMalformed = errors.New("it sent a malformed call")

func callHeader(kind byte, call uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 256), kind), call)
}

// receiveCall returns the parts of the next frame, or why the link has ended.
func receiveCall(link *Link) (kind byte, call uint64, rest []byte, err error) {
	frame, err := link.Receive()
	if err != nil {
		return 0, 0, nil, err
	}
	if len(frame) < callHeaderSize {
		return 0, 0, nil, unreachable(link.peer.String(), errMalformed)
	}
	return frame[0], binary.BigEndian.Uint64(frame[1:]), frame[callHeaderSize:], nil
}

// A method can be called only on links of its purpose, which keeps a joiner from all the others.
type method struct {
	purpose purpose
	name    string
}

type handler struct {
	direct any // the function as it was given
	// encoded appends the response to start.
	encoded func(ctx context.Context, from Identity, request, start []byte) ([]byte, error)
}

// Handle serves the calls of a method, each on a goroutine of its own. Their ctx ends when the caller gives up, the link
// breaks or the mesh closes. Call it before Start.
func Handle[Q, A any](m *Mesh, name string, handle func(ctx context.Context, from Identity, request Q) (A, error)) {
	register(m, method{forCalls, name}, handle)
}

// HandleJoin serves [CallJoin], which is all that a node of no cluster may call.
func HandleJoin[Q, A any](m *Mesh, name string, handle func(ctx context.Context, from Identity, request Q) (A, error)) {
	register(m, method{forJoining, name}, handle)
}

func register[Q, A any](m *Mesh, method method, handle func(context.Context, Identity, Q) (A, error)) {
	checkEncodable(reflect.TypeFor[Q]())
	checkEncodable(reflect.TypeFor[A]())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[method] = handler{handle, func(ctx context.Context, from Identity, encoded, start []byte) ([]byte, error) {
		request, err := decode[Q](encoded)
		if err != nil {
			return nil, fmt.Errorf("cannot decode a request for %q: %w", method.name, err)
		}
		response, err := handle(ctx, from, request)
		if err != nil {
			return nil, err
		}
		frame, err := encode(start, response)
		if err != nil {
			return nil, fmt.Errorf("cannot encode the response of %q: %w", method.name, err)
		}
		return frame, nil
	}}
}

func (m *Mesh) handler(method method) (handler, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	h, found := m.handlers[method]
	if !found {
		return h, refusal.New(refusal.Unsupported, "%v has no method %q", m.identity, method.name)
	}
	return h, nil
}

// serveCalls serves a link until it ends.
func (m *Mesh) serveCalls(link *Link, purpose purpose) {
	// Not the mesh's context: Close must break the link first, lest a handler's "context canceled" reach the caller as a
	// response.
	linkCtx, cancelAll := context.WithCancel(context.Background())
	defer cancelAll()
	var underWay sync.Map // a context.CancelFunc for each call
	for {
		kind, call, rest, err := receiveCall(link)
		if err != nil {
			return
		}
		if kind == kindCancel {
			if cancel, found := underWay.Load(call); found {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		length, n := binary.Uvarint(rest)
		if kind != kindRequest || n <= 0 || length > uint64(len(rest)-n) {
			return
		}
		name, request := string(rest[n:][:length]), rest[n:][length:]
		ctx, cancel := context.WithCancel(linkCtx)
		underWay.Store(call, cancel)
		m.running.Go(func() {
			defer cancel()
			defer underWay.Delete(call)
			m.serveCall(ctx, link, call, method{purpose, name}, request)
		})
	}
}

func (m *Mesh) serveCall(ctx context.Context, link *Link, call uint64, method method, request []byte) {
	var frame []byte
	h, err := m.handler(method)
	if err == nil {
		frame, err = h.encoded(ctx, link.peer, request, callHeader(kindResponse, call))
	}
	if err != nil {
		frame, err = encode(callHeader(kindFailure, call), failureOf(err))
		if err != nil {
			link.abort(err)
			return
		}
	}
	link.Send(frame)
}

// checkEncodable panics for a struct that embeds one of an unexported type, whose fields gob would silently leave out.
func checkEncodable(t reflect.Type) {
	if t.Kind() != reflect.Struct {
		return
	}
	for field := range t.Fields() {
		if field.Anonymous && !field.IsExported() {
			panic(fmt.Sprintf("%v embeds %s, which would not reach another node", t, field.Name))
		}
	}
}
