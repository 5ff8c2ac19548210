package httpapi

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// bodyCost is the memory that a parsed body takes, as a multiple of its size.
	bodyCost = 6
	// unreservedBytes is how many bytes of messages a reply may hold without a reservation.
	unreservedBytes = 1 << 20
	// replyGuess is reserved for a reply until its size is known.
	replyGuess = 64 << 20
)

var errNoMemory = &failure{http.StatusServiceUnavailable, "service_unavailable", "the node has no memory for a request or a reply of this size just now: try again"}

// quotaHolder lets the quota evict a request, by making whatever it reads or writes fail.
func (r *request) quotaHolder() bufferquota.Holder {
	return bufferquota.Holder{Timeout: bufferquota.Timeout, Evict: func() {
		control := http.NewResponseController(r.w)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) // they fail only on a closed socket
	}}
}

func (r *request) reserve(bytes int) (*bufferquota.Reservation, error) {
	ctx, cancel := context.WithTimeout(r.Context(), stallTimeout)
	defer cancel()
	reservation, err := r.broker.BufferQuota().Await(ctx, bytes, r.quotaHolder())
	if err != nil {
		return nil, errNoMemory
	}
	return reservation, nil
}

// A reservingBody waits for a reservation from the node's buffer quota once it proves to be larger than bufferquota.Small.
type reservingBody struct {
	io.ReadCloser
	request     *request
	read        int
	reservation *bufferquota.Reservation
}

func (b *reservingBody) Read(p []byte) (int, error) {
	if r := b.request; b.reservation == nil && b.read > bufferquota.Small {
		size := min(r.ContentLength, maxLoad)
		if size < 0 {
			size = r.server.options.MaxBody
		}
		var err error
		b.reservation, err = r.reserve(bodyCost * int(size))
		if err != nil {
			return 0, err
		}
		_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(stallTimeout)) // the wait does not count against the client
	}
	n, err := b.ReadCloser.Read(p)
	b.read += n
	b.reservation.Progressed()
	return n, err
}

// A reservedReply is sent under a reservation, which is kept for as long as the client goes on reading.
type reservedReply struct {
	http.ResponseWriter
	reservation *bufferquota.Reservation
}

func (w reservedReply) Write(text []byte) (int, error) {
	w.reservation.Progressed()
	return w.ResponseWriter.Write(text)
}

func (w reservedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// reserveForMessages waits for a reservation if count messages of a queue, each cut to truncate bytes, are likely to need one.
// A message that has been taken cannot be declined, so this estimates from the queue's mean message size.
func (r *request) reserveForMessages(q *catalog.Queue, count, truncate int64) (err error) {
	if q == nil || count*min(truncate, unreservedBytes) < unreservedBytes {
		return nil
	}
	state, _ := r.broker.InspectNow(q)
	mean := (state.Bytes + state.UnackedBytes) / int64(max(state.Ready+state.Held+state.Unacked, 1))
	if count*mean >= unreservedBytes {
		r.replyReservation, err = r.reserve(replyGuess)
	}
	return err
}

// canHold says whether a reply may grow to so many bytes: it is small, has a reservation, or gets one without waiting.
func (r *request) canHold(bytes int) bool {
	if r.replyReservation == nil && bytes >= unreservedBytes {
		r.replyReservation = r.broker.BufferQuota().Try(replyGuess, r.quotaHolder())
	}
	return r.replyReservation != nil || bytes < unreservedBytes
}

// resizeReservation corrects the reservation once the reply's size is known.
func (r *request) resizeReservation(bytes int) {
	if r.canHold(bytes) {
		r.replyReservation.Resize(bytes)
	}
}
