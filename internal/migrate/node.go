package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/beat"
	"github.com/usagi-mq/usagi/internal/client"
)

const (
	// callTimeout is long enough for the largest message on a slow line.
	callTimeout = 5 * time.Minute
	retryEvery  = 250 * time.Millisecond
)

var checkPath = client.Path("usagi", "definitions", "check")

// checkNode gives the name under which the command is logged in there.
func (m *migration) checkNode(ctx context.Context) (login string, err error) {
	var me struct{ Name string }
	if err := m.node.Get(ctx, client.Path("whoami"), &me); err != nil {
		return "", err
	}
	err = m.node.Do(ctx, client.Request{Method: http.MethodPost, Path: checkPath, Body: file{}}, nil)
	switch statusOf(err) {
	case http.StatusUnauthorized:
		err = fmt.Errorf("user %q of %s is no administrator, which a migration needs", me.Name, m.node)
	case http.StatusNotFound:
		err = fmt.Errorf("%s cannot take a migration: it is not usagi, or is an earlier release", m.node)
	}
	return me.Name, err
}

// statusOf is zero unless the error is a refusal.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*client.Refusal](err); ok {
		return refused.Status
	}
	return 0
}

// load gives a queue some messages, or with none only asks what it can take. A call that is under way
// outlives ctx. While the node is down or blocked it only asks, lest each try leave another copy.
func (m *migration) load(ctx context.Context, q *queue, messages []byte) (state answer.Load, err error) {
	path := client.Path("usagi", "queues", q.Vhost, q.Name, "load") + "?origin=" + url.QueryEscape(m.source.id)
	call := func(method string, body []byte) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		return m.node.Do(ctx, client.Request{Method: method, Path: path, Body: body}, &state)
	}
	for giveUp := (time.Time{}); ; {
		if err = nil; messages == nil || !giveUp.IsZero() {
			err = call(http.MethodGet, nil)
		}
		if err == nil && messages != nil {
			err = call(http.MethodPost, messages)
		}
		switch status := statusOf(err); {
		case status == http.StatusNotFound:
			return state, obstacle("there is no such queue here")
		case status == http.StatusBadRequest:
			return state, obstacle(err.Error())
		case err == nil, status != 0 && status != http.StatusServiceUnavailable:
			return state, err
		case giveUp.IsZero():
			giveUp = time.Now().Add(m.Wait)
		}
		if !time.Now().Before(giveUp) {
			return state, err
		}
		if m.Progress(Progress{m.progress.Moved, m.progress.Total, err.Error()}); !beat.Pause(ctx, retryEvery) {
			return state, err
		}
	}
}
