package node

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	readyEvery = 20 * time.Millisecond
	// A reason for waiting is announced no sooner than announceAfter after the last, and again after repeatAfter.
	announceAfter = time.Second
	repeatAfter   = 30 * time.Second
)

// A wait tells operators why a node is not ready. Its reasons are words that follow "the node is".
type wait struct {
	options Options

	mu                sync.Mutex
	reason, announced string
	announcedAt       time.Time
}

func (w *wait) set(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reason = reason
	if since := time.Since(w.announcedAt); since < announceAfter || reason == w.announced && since < repeatAfter {
		return
	}
	w.announced, w.announcedAt = reason, time.Now()
	w.options.Logger.Warn("not ready", "reason", "the node is "+reason)
	if w.options.NotReady != nil {
		w.options.NotReady("the node is " + reason)
	}
}

func (w *wait) get() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reason
}

// openWaiting is open for a node that may have to wait for others before it has a broker. From then on the API's listeners
// answer every request with what it waits for.
func (n *Node) openWaiting(settings config.Config, options Options) (err error) {
	var placeholder io.Closer
	n.core, err = open(settings, options, func(reason string) {
		n.wait.set(reason)
		if placeholder == nil {
			placeholder = n.servePlaceholder(settings, options)
		}
	})
	if placeholder != nil {
		placeholder.Close()
	}
	return err
}

// servePlaceholder passes over a listener that it cannot open, which is reported when the node comes to serve.
func (n *Node) servePlaceholder(settings config.Config, options Options) io.Closer {
	placeholder := httpapi.NewPlaceholder(n.logger, n.wait.get)
	for _, wanted := range settings.Listeners {
		if wanted.Protocol != config.API {
			continue
		}
		if l, err := n.listenFor(wanted); err == nil {
			placeholder.Serve(l.Listener)
		}
	}
	if options.FS == vfs.OS {
		if socket, err := config.ListenSocket(settings.DataDir); err == nil { // the waiting broker holds the directory's lock
			placeholder.Serve(socket)
		}
	}
	return placeholder
}

// AwaitReady returns true once the node is ready, as [broker.Broker.Unready] has it, or false once ctx ends or the node stops.
func (n *Node) AwaitReady(ctx context.Context) bool {
	for reason := n.core.Unready(); reason != ""; reason = n.core.Unready() {
		n.wait.set(reason)
		if !clock.Pause(ctx, readyEvery) || n.life.Err() != nil {
			return false
		}
	}
	return true
}
