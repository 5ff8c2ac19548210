package httpapi

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type (
	// A status is a reply with no body.
	status int
	// written says that the handler has sent the response itself.
	written struct{}
)

const noContent = status(http.StatusNoContent)

func afterPut(existed bool) status {
	if existed {
		return noContent
	}
	return http.StatusCreated
}

func afterDelete(err error) (any, error) {
	if refusal.Is(err, refusal.NotFound) {
		return nil, errNotFound
	}
	return noContent, err
}

// A failure is an error in RabbitMQ's terms.
type failure struct {
	status       int
	code, reason string
}

func (f *failure) Error() string { return f.reason }

var errNotFound = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}

func badRequest(format string, args ...any) error {
	return refusal.New(refusal.Precondition, format, args...)
}

// failures says how each of the core's refusals is sent. Its text goes after the reason.
var failures = map[refusal.Kind]failure{
	refusal.NotFound:     {status: http.StatusNotFound, code: "not_found"},
	refusal.Denied:       {status: http.StatusUnauthorized, code: "not_authorised", reason: "Access refused. "},
	refusal.NotAllowed:   {status: http.StatusUnauthorized, code: "not_authorised", reason: "Access refused. "},
	refusal.Locked:       {status: http.StatusBadRequest, code: "bad_request"},
	refusal.Precondition: {status: http.StatusBadRequest, code: "bad_request"},
	refusal.Unavailable:  {status: http.StatusServiceUnavailable, code: "service_unavailable"},
	refusal.Unsupported:  {status: http.StatusBadRequest, code: "bad_request"},
}

func (r *request) failureOf(err error) failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return *known
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		known := failures[refused.Kind]
		known.reason += err.Error()
		return known
	}
	if errors.Is(err, shard.ErrStopped) || errors.Is(err, shard.ErrElsewhere) {
		known := failures[refusal.Unavailable]
		known.reason = err.Error()
		return known
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return failure{http.StatusRequestEntityTooLarge, "bad_request", fmt.Sprintf("the body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	r.server.logger.Error("an HTTP request failed", "route", r.Method+" "+r.Pattern, "error", err)
	return failure{http.StatusInternalServerError, "Internal Server Error", err.Error()}
}

func (r *request) reply(result any, err error) {
	defer r.replyReservation.Release()
	if err != nil {
		f := r.failureOf(err)
		r.send(f.status, object{"error": f.code, "reason": f.reason})
		return
	}
	switch result := result.(type) {
	case written:
	case status:
		_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(stallTimeout))
		r.w.WriteHeader(int(result))
	default:
		r.send(http.StatusOK, result)
	}
}

func (r *request) send(code int, value any) {
	header := r.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache")
	r.w.WriteHeader(code)
	e := encoder{out: bufio.NewWriter(pacedWriter{reservedReply{r.w, r.replyReservation}})}
	e.encode(value)
	if e.err != nil || e.out.Flush() != nil {
		panic(http.ErrAbortHandler) // so that half a reply is not taken for the whole
	}
}

// sendLines begins a reply of one JSON value per line. If the client disconnects, the request's context is cancelled.
func (r *request) sendLines() (send func(any)) {
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	r.w.Header().Set("X-Content-Type-Options", "nosniff")
	return func(value any) {
		if json.NewEncoder(pacedWriter{r.w}).Encode(value) == nil {
			_ = http.NewResponseController(r.w).Flush()
		}
	}
}

// A pacedWriter fails when its client has stopped reading.
type pacedWriter struct{ http.ResponseWriter }

func (w pacedWriter) Write(text []byte) (total int, err error) {
	control := http.NewResponseController(w.ResponseWriter)
	for part := range slices.Chunk(text, stallUnit) {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // if the socket is closed, the write says so
		n, err := w.ResponseWriter.Write(part)
		total += n
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
