package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A request is one call of the API, with all that a handler needs.
type request struct {
	*http.Request
	w       http.ResponseWriter
	server  *Server
	broker  *broker.Broker
	catalog *catalog.Catalog
	caller  caller
	// preview is set if the request is only a dry run.
	preview *catalog.Preview
	// consoleLogin is set if the request comes from the console, for a user who has logged in there.
	consoleLogin *catalog.Principal

	replyReservation *bufferquota.Reservation // for a reply that holds many bytes of messages

	query   url.Values
	columns columns
	spans   [groups]span
	noStats bool // the parameter disable_stats

	// These are worked out when they are first needed.
	connections []*connection
	owners      map[uint64]*connection
	consumers   map[*catalog.Queue][]consumer
	samples     cachedWindow
	outlined    *inspect.Outline
}

func newRequest(s *Server, w http.ResponseWriter, raw *http.Request) *request {
	maps.Copy(w.Header(), s.options.Headers)
	if raw.ContentLength != 0 { // the server reads a body that the handler leaves
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTimeout))
	}
	return &request{Request: raw, w: w, server: s, broker: s.broker, catalog: s.broker.Catalog()}
}

func (r *request) readURL() (err error) {
	if r.Method == http.MethodPut && !utf8.ValidString(r.URL.Path) {
		return badRequest("a name in the path is not UTF-8")
	}
	r.query, err = url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query is malformed: %v", err)
	}
	for _, guard := range []string{"if-empty", "if-unused"} { // a typo that was read as false could cost messages
		if _, err := strconv.ParseBool(r.query.Get(guard)); err != nil && r.query.Has(guard) {
			return badRequest("%s must be true or false", guard)
		}
	}
	for name := range r.query { // if it were ignored, an intended dry run would be a real change
		if r.Method != http.MethodGet && strings.EqualFold(withoutSeparators.Replace(name), "dryrun") {
			return badRequest("%s is no parameter: for a dry run, put usagi/preview/ before the path, or dry_run in the body of a replay, a move or a deletion", name)
		}
	}
	r.noStats = r.flag("disable_stats")
	return cmp.Or(r.readColumns(), r.readSpans())
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

func (r *request) vhost() string { return r.PathValue("vhost") }

// hasWildcard says whether the route's pattern has a wildcard.
func (r *request) hasWildcard(wildcard string) bool {
	return strings.Contains(r.Pattern, "{"+wildcard+"}")
}

// pathAllows says whether the path has that value for a wildcard, or has no such wildcard.
func (r *request) pathAllows(wildcard, value string) bool {
	return !r.hasWildcard(wildcard) || r.PathValue(wildcard) == value
}

func (r *request) flag(parameter string) bool {
	set, _ := strconv.ParseBool(r.query.Get(parameter))
	return set
}

// number reads a parameter of the query that may be left out.
func (r *request) number(name string, otherwise, least, most int) (int, error) {
	if r.query.Get(name) == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(r.query.Get(name))
	switch {
	case err == nil && n >= least && n <= most:
		return n, nil
	case most == math.MaxInt:
		return 0, badRequest("%s must be a whole number, %d or more", name, least)
	}
	return 0, badRequest("%s must be a whole number from %d to %d", name, least, most)
}

func (r *request) meterOf(subject any, now reading) meter {
	return meter{r, &r.server.objects, []any{subject}, now}
}

func (r *request) mediaType() string {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType
}

// body reads the request's JSON object.
func (r *request) body() (*definitions.Entry, error) {
	text, err := r.read(r.server.options.MaxBody)
	if err != nil {
		return nil, err
	}
	return definitions.ParseLimited(text, maxValues)
}

func (r *request) read(limit int64) ([]byte, error) { return r.readInto(new(bytes.Buffer), limit) }

func (r *request) readInto(text *bytes.Buffer, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	control := http.NewResponseController(r.w)
	source := http.MaxBytesReader(r.w, r.Body, limit)
	for {
		_ = control.SetReadDeadline(time.Now().Add(stallTimeout)) // if the socket is closed, the read says so
		switch _, err := io.CopyN(text, source, stallUnit); {
		case errors.Is(err, io.EOF):
			return text.Bytes(), control.SetReadDeadline(time.Time{})
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, &failure{http.StatusRequestTimeout, "request_timeout", "the body came too slowly"}
		case errors.As(err, new(*http.MaxBytesError)) || errors.Is(err, errNoMemory):
			return nil, err
		case err != nil:
			return nil, badRequest("the body could not be read: %v", err)
		}
	}
}

// asClient runs do as the caller in the path's vhost, so that the core checks their permissions.
func (r *request) asClient(do func(*broker.Client) error) error {
	client, err := r.broker.Connect(r.caller.Principal, r.vhost(), func() {})
	if err != nil {
		return err
	}
	return do(client) // it declares nothing exclusive and has no session, so there is nothing to close
}
