package nodeclient

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"syscall"
)

const maxRefusal = 64 << 10

// Refusal is an error response from a node.
type Refusal struct {
	Status int // of HTTP
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// IsNotFound says whether a call named something that does not exist.
func IsNotFound(err error) bool { return StatusOf(err) == http.StatusNotFound }

// IsConflict says whether a call tried to add something that exists.
func IsConflict(err error) bool { return StatusOf(err) == http.StatusConflict }

// StatusOf returns the HTTP status of a Refusal, and zero for any other error.
func StatusOf(err error) int {
	if refused, ok := errors.AsType[*Refusal](err); ok {
		return refused.Status
	}
	return 0
}

func (c *API) refusal(response *http.Response) error {
	var body struct{ Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(&body) // a proxy's page has no reason
	switch loginFailed := response.StatusCode == http.StatusUnauthorized && (body.Reason == "" || body.Reason == "Not_Authorized"); {
	case loginFailed && c.login == nil:
		body.Reason = fmt.Sprintf("%s needs a login: put USER:PASSWORD@ before the host", c)
	case loginFailed:
		body.Reason = fmt.Sprintf("%s refused the login of user %q", c, c.login.Username())
	case body.Reason == "":
		return fmt.Errorf("%s answered %s, and may not be a broker's HTTP API", c, response.Status)
	}
	return &Refusal{response.StatusCode, body.Reason}
}

// Unreachable is the error of a call that got no response.
type Unreachable struct {
	client *API
	Cause  error
}

func (u *Unreachable) Unwrap() error { return u.Cause }

// Down says that nothing listens there, as opposed to something that cannot be talked to.
func (u *Unreachable) Down() bool {
	return errors.Is(u.Cause, syscall.ECONNREFUSED) || errors.Is(u.Cause, fs.ErrNotExist)
}

func (u *Unreachable) Error() string {
	switch local := u.client.dataDir != ""; {
	case local && u.Down():
		return fmt.Sprintf("no node is running in %s: start one with 'usagi serve', or name another with --data-dir or --url", u.client)
	case local && errors.Is(u.Cause, fs.ErrPermission):
		return fmt.Sprintf("only root and the owner of %s can reach its node without a login: use sudo, or --url", u.client)
	case errors.As(u.Cause, new(x509.UnknownAuthorityError)):
		return fmt.Sprintf("cannot trust %s: %v; name its authority with --ca-file", u.client, u.Cause)
	}
	return fmt.Sprintf("no answer from %s: %v", u.client, u.Cause)
}
