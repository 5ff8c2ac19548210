package migrate

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	// callTimeout is long enough for the largest message on a slow line.
	callTimeout = 5 * time.Minute
	retryEvery  = 250 * time.Millisecond
)

var checkPath = nodeclient.Path("usagi", "definitions", "check")

// checkNode makes sure that the node is usagi and the login an administrator's, and returns the login's name.
func (m *migration) checkNode(ctx context.Context) (login string, err error) {
	var me struct{ Name string }
	if err := m.node.Get(ctx, nodeclient.Path("whoami"), &me); err != nil {
		return "", err
	}
	err = m.node.Do(ctx, nodeclient.Request{Method: http.MethodPost, Path: checkPath, Body: definitionSet{}}, nil)
	switch nodeclient.StatusOf(err) {
	case http.StatusUnauthorized:
		err = fmt.Errorf("user %q of %s is no administrator, which a migration needs", me.Name, m.node)
	case http.StatusNotFound:
		err = fmt.Errorf("%s cannot take a migration: it is not usagi", m.node)
	}
	return me.Name, err
}

const errNoQueue = queueError("there is no such queue here")

func loadPath(vhost, name string) string {
	return nodeclient.Path("usagi", "queues", vhost, name, "load")
}

// load sends a queue some messages, or with none only asks what it can take. While the node is down or blocked it only
// asks, so that the retries leave no copies.
func (m *migration) load(ctx context.Context, vhost, name string, messages []byte) (state apitypes.Load, _ error) {
	path := loadPath(vhost, name) + "?origin=" + url.QueryEscape(m.source.id)
	err := m.retry(ctx, func(again bool) (err error) {
		if messages == nil || again {
			err = m.call(ctx, nodeclient.Request{Method: http.MethodGet, Path: path}, &state)
		}
		if err == nil && messages != nil {
			err = m.call(ctx, nodeclient.Request{Method: http.MethodPost, Path: path, Body: messages}, &state)
		}
		return err
	})
	return state, err
}

// call outlives ctx, so that the current batch is finished.
func (m *migration) call(ctx context.Context, r nodeclient.Request, reply any) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return m.node.Do(ctx, r, reply)
}

// retry is retryNode for a call about a queue. If the node refuses that, it is a queueError.
func (m *migration) retry(ctx context.Context, try func(again bool) error) error {
	err := retryNode(ctx, m.Wait, func(cause error) { m.Progress(Progress{m.progress.Moved, m.progress.Total, cause.Error()}) }, try)
	switch nodeclient.StatusOf(err) {
	case http.StatusNotFound:
		return errNoQueue
	case http.StatusBadRequest:
		return queueError(err.Error())
	}
	return err
}

// retryNode waits so long for a node that is down or blocked, and passes each failure on to waiting.
func retryNode(ctx context.Context, wait time.Duration, waiting func(error), try func(again bool) error) error {
	for giveUp := (time.Time{}); ; {
		err := try(!giveUp.IsZero())
		switch status := nodeclient.StatusOf(err); {
		case err == nil, status != 0 && status != http.StatusServiceUnavailable:
			return err
		case giveUp.IsZero():
			giveUp = time.Now().Add(wait)
		}
		if !time.Now().Before(giveUp) {
			return err
		}
		waiting(err)
		if !clock.Pause(ctx, retryEvery) {
			return err
		}
	}
}
