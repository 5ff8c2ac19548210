package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/counters"
)

// A request and its response each come behind their length, an i32:
//
//	| key i16 | version i16 | correlation i32 | client's id | tags, if flexible | body |
//	| correlation i32 | tags, if flexible | body |
const (
	maxProduce = 100 << 20 // as in Kafka
	// The others are far smaller, because decoding takes many times the bytes of a long list.
	maxRequest     = 2 << 20
	maxBeforeLogin = 64 << 10
	// maxListed is for the topics and the partitions of one produce request, for the same reason.
	maxListed = 200_000

	// The memory that a request needs by the time that it is carried out, as a multiple of its size.
	produceCost, requestCost = 2, 16

	// pooled is the largest request whose buffer is used again.
	pooled = 2 << 20
	// ioStep is how much a client must send or read for that to count as progress.
	ioStep = 1 << 20
	// stallTimeout is how long a client may take over each ioStep of a response.
	stallTimeout = 30 * time.Second
)

// peek returns the size and the key of the next request.
func (c *connection) peek() (size int, key kmsg.Key, err error) {
	head, err := c.in.Peek(6)
	if err != nil {
		return 0, 0, err
	}
	return int(binary.BigEndian.Uint32(head)), kmsg.Key(binary.BigEndian.Uint16(head[4:])), nil
}

// A rawRequest is the bytes of a request, with the reservation that they need if they are many.
type rawRequest struct {
	frame       []byte
	reservation *bufferquota.Reservation
}

func (c *connection) holder() bufferquota.Holder {
	return bufferquota.Holder{Timeout: bufferquota.Timeout, Evict: func() { c.cancel(bufferquota.ErrEvicted) }}
}

// read returns the next request. Its reservation is to be released, and so is the frame of a produce.
func (c *connection) read() (raw rawRequest, err error) {
	size, key, err := c.peek()
	limit, cost := maxRequest, requestCost
	switch {
	case err != nil:
		return raw, err
	case c.client == nil:
		limit = maxBeforeLogin
	case key == kmsg.Produce:
		limit, cost = maxProduce, produceCost
	}
	if size > limit {
		return raw, fmt.Errorf("a request claims %d bytes, and the limit is %d", size, limit)
	}
	_, _ = c.in.Discard(4) // they have been peeked at
	c.count(counters.BytesIn, 4+size)
	_, err = c.in.Peek(min(size, c.in.Size()))
	if err == nil && size > bufferquota.Small { // a size alone, with no bytes behind it, reserves nothing
		raw.reservation, err = c.broker.BufferQuota().Await(c.ctx, cost*size, c.holder())
	}
	switch {
	case err != nil:
		return raw, err
	case key == kmsg.Produce && size <= pooled:
		raw.frame = pool.Get(size)
	default:
		raw.frame = make([]byte, size)
	}
	for part := range slices.Chunk(raw.frame, ioStep) {
		if _, err := io.ReadFull(c.in, part); err != nil {
			raw.reservation.Release()
			return rawRequest{}, err
		}
		raw.reservation.Progressed()
	}
	return raw, nil
}

func release(buf []byte) {
	if cap(buf) <= 8*pooled {
		pool.Put(buf)
	}
}

type request struct {
	kmsg.Request
	kind        *kind
	correlation int32
	clientID    *string
}

var errMalformed = errors.New("a request is malformed")

// decode parses a request. An error closes the connection, as in Kafka, since the form of the response is unknown.
func decode(frame []byte) (r request, _ error) {
	fields := kbin.Reader{Src: frame}
	key, version := kmsg.Key(fields.Int16()), fields.Int16()
	r.correlation, r.clientID, r.kind = fields.Int32(), fields.NullableString(), kinds[key]
	switch {
	case !fields.Ok():
		return r, errMalformed
	case key == kmsg.ApiVersions && version > r.kind.newest:
		r.Request = &kmsg.ApiVersionsRequest{Version: version} // it is told which it may use
		return r, nil
	case r.kind == nil || version < 0 || version > r.kind.newest:
		return r, fmt.Errorf("usagi does not offer version %d of the request %s (%d)", version, key.Name(), key)
	}
	r.Request = key.Request()
	r.SetVersion(version)
	if r.IsFlexible() {
		kmsg.SkipTags(&fields)
	}
	if key == kmsg.Produce && listsTooMuch(fields, r.Request) {
		return r, fmt.Errorf("a produce request lists more than %d topics and partitions", maxListed)
	}
	if !fields.Ok() || r.ReadFrom(fields.Src) != nil {
		return r, fmt.Errorf("%w: it is no version %d of %s", errMalformed, version, key.Name())
	}
	return r, nil
}

// listsTooMuch counts through a produce request, before kmsg makes room for all that it claims.
func listsTooMuch(fields kbin.Reader, r kmsg.Request) bool {
	text, data, list, tags := fields.UnsafeNullableString, fields.NullableBytes, fields.ArrayLen, func() {}
	listed := 0
	if r.IsFlexible() {
		text, data, list = fields.UnsafeCompactNullableString, fields.CompactNullableBytes, fields.CompactArrayLen
		tags = func() {
			for n := fields.Uvarint(); n > 0 && fields.Ok(); n, listed = n-1, listed+1 {
				fields.Uvarint()
				fields.Span(int(fields.Uvarint()))
			}
		}
	}
	if r.GetVersion() >= 3 {
		text()
	}
	fields.Span(2 + 4) // acks and timeout
	topics := max(int(list()), 0)
	for listed += topics; topics > 0 && listed <= maxListed; topics-- {
		if r.GetVersion() >= produceByID {
			fields.Uuid()
		} else {
			text()
		}
		partitions := max(int(list()), 0)
		for listed += partitions; partitions > 0 && listed <= maxListed; partitions-- {
			fields.Int32()
			data()
			tags()
		}
		tags()
	}
	tags()
	return listed > maxListed
}

func (c *connection) send(correlation int32, response kmsg.Response) error {
	head := kbin.AppendInt32(pool.Get(1 << 10)[:4], correlation)
	if kmsg.Key(response.Key()) != kmsg.ApiVersions { // which any client must be able to read
		if !c.served.Swap(true) {
			c.resetOnClose(false)
		}
		if response.IsFlexible() {
			head = append(head, 0)
		}
	}
	var pieces net.Buffers
	var held []*bufferquota.Reservation
	if fetched, isFetch := response.(*fetchResponse); isFetch {
		var own []byte
		pieces, own = fetched.encode(head)
		held = fetched.reservations
		release(head)
		defer release(own)
		defer fetched.release()
	} else if frame := response.AppendTo(head); frame != nil {
		pieces = net.Buffers{frame}
		defer release(frame)
	}
	if pieces == nil { // kmsg reads such a string, but does not write one
		return fmt.Errorf("the answer to %s would have a string of more than %d bytes", kmsg.NameForKey(response.Key()), math.MaxInt16)
	}
	return c.writePieces(pieces, held)
}

// write sends a frame, after filling in its first four bytes with its length.
func (c *connection) write(frame []byte) error { return c.writePieces(net.Buffers{frame}, nil) }

// writePieces is write for a frame that lies in several places. It tells held of its progress.
func (c *connection) writePieces(pieces net.Buffers, held []*bufferquota.Reservation) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	binary.BigEndian.PutUint32(pieces[0], uint32(size-4))
	c.count(counters.BytesOut, size)
	for len(pieces) > 0 {
		var step net.Buffers
		step, pieces = cutPieces(pieces, ioStep)
		for _, reservation := range held {
			reservation.Progressed()
		}
		_ = c.socket.SetWriteDeadline(time.Now().Add(stallTimeout)) // if the socket is closed, the write says so
		if _, err := step.WriteTo(c.socket); err != nil {
			return err
		}
	}
	return nil
}

// cutPieces divides some pieces after their first n bytes.
func cutPieces(pieces net.Buffers, n int) (first, rest net.Buffers) {
	for i, piece := range pieces {
		if len(piece) > n {
			pieces[i] = piece[n:]
			return append(pieces[:i:i], piece[:n]), pieces[i:]
		}
		n -= len(piece)
	}
	return pieces, nil
}
