package nodeclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// API is a client of one node's HTTP API.
type API struct {
	base      string // without the login
	login     *url.Userinfo
	dataDir   string // empty if the node is reached by URL
	transport *http.Transport
}

// Path returns the path under /api that has these segments, each of which may be any name.
func Path(segments ...string) string {
	path := "/api"
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	if strings.HasSuffix(path, "/") {
		path += "/" // a trailing slash is ignored, which would turn an empty name into all names
	}
	return path
}

// Request is a call of the API.
type Request struct {
	Method string
	Path   string // from [Path], with any query
	Header http.Header
	// Body is sent as JSON, or as it is if it is a []byte.
	Body any
	// OnHeader, if set, receives the header of a successful response.
	OnHeader func(http.Header)
}

// Get decodes what is at a path, as Do does.
func (c *API) Get(ctx context.Context, path string, reply any) error {
	return c.Do(ctx, Request{Method: http.MethodGet, Path: path}, reply)
}

// Do makes a call, and decodes its JSON into reply unless that is nil. A number that is decoded into an interface
// becomes a json.Number. The error is a *Refusal if the node refused, and an *Unreachable if it did not respond.
func (c *API) Do(ctx context.Context, r Request, reply any) error {
	response, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if r.OnHeader != nil {
		r.OnHeader(response.Header)
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return &Unreachable{c, err}
	}
	if reply == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(reply); err != nil {
		return fmt.Errorf("the reply from %s is not that of a broker's HTTP API: %w", c, err)
	}
	return nil
}

// Follow makes a call whose reply is one JSON value after another, and passes each on as it comes.
func Follow[T any](ctx context.Context, c *API, r Request, each func(T)) error {
	response, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var value T
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return &Unreachable{c, err}
		}
		each(value)
	}
}

// Open makes a call whose reply is not JSON.
func (c *API) Open(ctx context.Context, r Request) (io.ReadCloser, error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// send follows no redirect, so the login goes only where the user said.
func (c *API) send(ctx context.Context, r Request) (_ *http.Response, err error) {
	body, raw := r.Body.([]byte)
	if !raw && r.Body != nil {
		body, err = json.Marshal(r.Body)
		if err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.base+r.Path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, r.Header)
	request.Header.Set("Content-Type", "application/json")
	if c.login != nil {
		password, _ := c.login.Password()
		request.SetBasicAuth(c.login.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, &Unreachable{c, err}
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

// Host is the host of the URL, or localhost.
func (c *API) Host() string {
	u, _ := url.Parse(c.base) // it has been parsed once
	return u.Hostname()
}

// String says where the node is.
func (c *API) String() string {
	if c.dataDir != "" {
		return c.dataDir
	}
	return c.base
}

// Close closes the connections that are kept for further calls.
func (c *API) Close() { c.transport.CloseIdleConnections() }
