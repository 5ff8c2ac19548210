package httpapi

import (
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"sync"
)

// A Placeholder stands in for the [Server] of a node that has no broker yet, since it is waiting for its cluster. It has no users
// to check a login against, so it answers every request as a failed health check.
type Placeholder struct {
	server  http.Server
	running sync.WaitGroup
}

// NewPlaceholder returns one that has no listener yet. reason returns words that follow "the node is".
func NewPlaceholder(logger *slog.Logger, reason func() string) *Placeholder {
	p := &Placeholder{server: http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(object{"status": "failed", "error": "not_ready", "reason": "the node is " + reason()}) // the client may be gone
		}),
		ErrorLog:    slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ReadTimeout: headerTimeout, MaxHeaderBytes: maxHeader,
	}}
	p.server.SetKeepAlivesEnabled(false)
	return p
}

// Serve accepts clients from a listener until Close.
func (p *Placeholder) Serve(listener net.Listener) {
	p.running.Go(func() { _ = p.server.Serve(listener) }) // without it the port only refuses connections
}

// Close returns once the listeners' addresses are free.
func (p *Placeholder) Close() error {
	defer p.running.Wait()
	return p.server.Close()
}
