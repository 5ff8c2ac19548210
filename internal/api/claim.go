package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/claims"
)

// bodyCost is how many times its size a body takes by the time that it is parsed.
const bodyCost = 6

var errNoRoom = &failure{http.StatusServiceUnavailable, "service_unavailable", "the node has no memory for a body of this size just now: try again"}

// holder evicts a request by making whatever it reads or writes fail.
func (r *request) holder() claims.Holder {
	return claims.Holder{Patience: claims.Patience, Evict: func() {
		control := http.NewResponseController(r.w)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) // they fail only on a closed socket
	}}
}

// A claimingBody waits for room once it proves to be more than petty.
type claimingBody struct {
	io.ReadCloser
	request *request
	read    int
	claim   *claims.Claim
}

func (b *claimingBody) Read(p []byte) (int, error) {
	if r := b.request; b.claim == nil && b.read > claims.Petty {
		size := min(r.ContentLength, maxLoad)
		if size < 0 {
			size = r.server.options.MaxBody
		}
		patience, cancel := context.WithTimeout(r.Context(), stallTimeout)
		defer cancel()
		var err error
		if b.claim, err = r.broker.Claims().Await(patience, bodyCost*int(size), r.holder()); err != nil {
			return 0, errNoRoom
		}
		_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(stallTimeout)) // the wait was not the client's
	}
	n, err := b.ReadCloser.Read(p)
	b.read += n
	b.claim.Moved()
	return n, err
}

// A claimedReply is sent under a claim, which lasts for as long as the client reads.
type claimedReply struct {
	http.ResponseWriter
	claim *claims.Claim
}

func (w claimedReply) Write(text []byte) (int, error) {
	w.claim.Moved()
	return w.ResponseWriter.Write(text)
}

func (w claimedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// claimReply finds room for a reply of so many bytes, unless it has that already.
func (r *request) claimReply(bytes int) bool {
	if r.replyClaim == nil {
		r.replyClaim = r.broker.Claims().Try(bytes, r.holder())
	}
	return r.replyClaim != nil
}
