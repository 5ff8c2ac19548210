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
	// bodyCost is how many times its size a body takes by the time that it is parsed.
	bodyCost = 6
	// unclaimedBytes of messages may be in a reply that has no claim.
	unclaimedBytes = 1 << 20
	// replyGuess is claimed for a reply until its size is known.
	replyGuess = 64 << 20
)

var errNoRoom = &failure{http.StatusServiceUnavailable, "service_unavailable", "the node has no memory for a request or a reply of this size just now: try again"}

// holder evicts a request by making whatever it reads or writes fail.
func (r *request) holder() bufferquota.Holder {
	return bufferquota.Holder{Timeout: bufferquota.Timeout, Evict: func() {
		control := http.NewResponseController(r.w)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) // they fail only on a closed socket
	}}
}

func (r *request) awaitRoom(bytes int) (*bufferquota.Reservation, error) {
	patience, cancel := context.WithTimeout(r.Context(), stallTimeout)
	defer cancel()
	claim, err := r.broker.BufferQuota().Await(patience, bytes, r.holder())
	if err != nil {
		return nil, errNoRoom
	}
	return claim, nil
}

// A claimingBody waits for room once it proves to be more than petty.
type claimingBody struct {
	io.ReadCloser
	request *request
	read    int
	claim   *bufferquota.Reservation
}

func (b *claimingBody) Read(p []byte) (int, error) {
	if r := b.request; b.claim == nil && b.read > bufferquota.Small {
		size := min(r.ContentLength, maxLoad)
		if size < 0 {
			size = r.server.options.MaxBody
		}
		var err error
		b.claim, err = r.awaitRoom(bodyCost * int(size))
		if err != nil {
			return 0, err
		}
		_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(stallTimeout)) // the wait was not the client's
	}
	n, err := b.ReadCloser.Read(p)
	b.read += n
	b.claim.Progressed()
	return n, err
}

// A claimedReply is sent under a claim, which lasts for as long as the client reads.
type claimedReply struct {
	http.ResponseWriter
	claim *bufferquota.Reservation
}

func (w claimedReply) Write(text []byte) (int, error) {
	w.claim.Progressed()
	return w.ResponseWriter.Write(text)
}

func (w claimedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// expectMessages waits for room if so many of a queue's messages, each cut to a size, are likely to need it.
// Once a message has been taken it is too late to decline it, so this goes by their mean size.
func (r *request) expectMessages(q *catalog.Queue, count, truncate int64) (err error) {
	if q == nil || count*min(truncate, unclaimedBytes) < unclaimedBytes {
		return nil
	}
	state, _ := r.broker.InspectNow(q)
	mean := (state.Bytes + state.UnackedBytes) / int64(max(state.Ready+state.Held+state.Unacked, 1))
	if count*mean >= unclaimedBytes {
		r.replyClaim, err = r.awaitRoom(replyGuess)
	}
	return err
}

// hasRoomFor says whether a reply that has come to so many bytes is small, or has or can have a claim.
func (r *request) hasRoomFor(bytes int) bool {
	if r.replyClaim == nil && bytes >= unclaimedBytes {
		r.replyClaim = r.broker.BufferQuota().Try(replyGuess, r.holder())
	}
	return r.replyClaim != nil || bytes < unclaimedBytes
}

// weighReply puts the claim right once the reply's size is known.
func (r *request) weighReply(bytes int) {
	if r.hasRoomFor(bytes) {
		r.replyClaim.Resize(bytes)
	}
}
