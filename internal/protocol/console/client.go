package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A reply is what the API has written.
type reply struct {
	bytes.Buffer
	header http.Header
	status int
	// flushed, if set, is called with each part of a reply that comes in parts.
	flushed func()
	// passOn, if set, returns the writer that takes the reply in place of the buffer, unless the reply is a refusal.
	passOn func() io.Writer
}

// A rawBody is a request's body that is sent as it is.
type rawBody string

func (r *reply) Write(part []byte) (int, error) {
	if r.passOn != nil && r.status < http.StatusBadRequest {
		return r.passOn().Write(part)
	}
	return r.Buffer.Write(part)
}

func (r *reply) Header() http.Header    { return r.header }
func (r *reply) WriteHeader(status int) { r.status = status }

func (r *reply) Flush() {
	if r.flushed != nil && r.status < http.StatusBadRequest {
		r.flushed()
	}
}

// send makes a request of the API as the session's user, and returns a refusal as a problem.
func (v *visit) send(method, target string, body any, response *reply) error {
	if path, _, _ := strings.Cut(target, "?"); strings.Contains(path+"/", "//") { // it might fit a wider route
		return invalid("A name is missing.")
	}
	text, err := encode(body)
	if err != nil {
		return err
	}
	call, err := http.NewRequestWithContext(v.r.Context(), method, "/api/"+target, bytes.NewReader(text))
	if err != nil {
		return err
	}
	call.RemoteAddr, response.header = v.r.RemoteAddr, http.Header{}
	v.api.ServeHTTP(response, call)
	if cutOff := response.header.Get(apitypes.CutOffHeader); cutOff != "" {
		v.clustered, v.cutOff = true, v.cutOff || cutOff == "true"
	}
	if response.status < http.StatusBadRequest {
		return nil
	}
	var refusal struct{ Reason string }
	if err := json.Unmarshal(response.Bytes(), &refusal); err != nil {
		return err
	}
	if response.status == http.StatusUnauthorized { // to a browser, that would ask for another login
		response.status = http.StatusForbidden
	}
	return &problem{response.status, inWords(refusal.Reason)}
}

func encode(body any) ([]byte, error) {
	if content, isFile := body.(rawBody); isFile {
		return []byte(content), nil
	}
	return json.Marshal(body)
}

// inWords makes a sentence of a refusal, without what the API adds to it for RabbitMQ's clients.
func inWords(reason string) string {
	if plain, known := plainReasons[reason]; known {
		return plain
	}
	if match := deniedAccess.FindStringSubmatch(reason); match != nil {
		return fmt.Sprintf("You have no %s permission for the %s.", match[1], match[2])
	}
	reason = strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(reason, "Access refused. "), "Validation failed"))
	reason = strings.TrimPrefix(reason, "value.") // of a shovel's parameter
	if startsWithWord.MatchString(reason) {
		reason = strings.ToUpper(reason[:1]) + reason[1:]
	}
	return reason + when(!strings.HasSuffix(reason, ".") && !strings.HasSuffix(reason, "?"), ".")
}

var (
	deniedAccess   = regexp.MustCompile(`(?s)^Access refused\. (configure|write|read) access to (.*) refused for user '.*'$`)
	startsWithWord = regexp.MustCompile(`^[a-z]+ `)
)

// plainReasons replace the terse ones that the API copies from RabbitMQ.
var plainReasons = map[string]string{
	"Not Found":               "It does not exist, or no longer does.",
	"exchange_not_found":      "There is no such exchange.",
	"queue_not_found":         "There is no such queue.",
	"vhost_not_found":         "There is no such vhost.",
	"vhost_or_user_not_found": "There is no such vhost, or no such user.",
	"Not administrator user":  "This needs the tag administrator.",
	"Not monitor user":        "This needs the tag monitoring.",
	"Not management user":     "This needs one of the tags management, policymaker, monitoring and administrator.",

	"User not authorised to access virtual host": "You have no permissions in this vhost.",
	"User not authorised to access object":       "Your tags or your permissions do not allow this.",
}

// call decodes the reply into a value, unless that is nil.
func (v *visit) call(method, target string, body, into any) error {
	var response reply
	if err := v.send(method, target, body, &response); err != nil || into == nil {
		return err
	}
	return decode(response.Bytes(), into)
}

func (v *visit) change(method, target string, body jsonBody) error {
	return v.call(method, target, body, nil)
}

// read decodes the reply to a GET. It records a failure in the visit, and does nothing after one.
func (v *visit) read(target string, into any) {
	if v.err == nil {
		v.err = v.call(http.MethodGet, target, nil, into)
	}
}

// lookUp returns nil for what does not exist. It leaves any other failure in the visit.
func lookUp[T any](v *visit, target string) (found *T) {
	if err := v.call(http.MethodGet, target, nil, &found); statusOf(err) != http.StatusNotFound {
		v.fail(err)
	}
	return found
}

// find reads the thing that the page is about, which must exist. If it fails the visit, it returns a zero T.
func find[T any](v *visit, kind, target string) *T {
	found := new(T)
	err := v.call(http.MethodGet, target, nil, found)
	if statusOf(err) == http.StatusNotFound {
		err = &problem{http.StatusNotFound, fmt.Sprintf("The %s %s does not exist, or no longer does.", kind, quote(v.name()))}
	}
	v.fail(err)
	return found
}

func statusOf(err error) int {
	if known, ok := errors.AsType[*problem](err); ok {
		return known.status
	}
	return http.StatusInternalServerError
}
