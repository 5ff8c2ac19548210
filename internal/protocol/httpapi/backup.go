package httpapi

import (
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/backup"
)

// sendBackup streams a backup. Once that has begun, a failure can be reported only within the stream.
func sendBackup(r *request) (any, error) {
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return status(http.StatusOK), nil
	}
	if err := r.recordExport("backup.taken"); err != nil {
		return nil, err
	}
	began := time.Now()
	pinned, err := backup.Begin(r.Context(), r.broker, r.server.options.Version)
	if err != nil {
		return nil, err
	}
	defer pinned.Close()
	if err := pinned.Write(r.Context(), pacedWriter{r.w}); err != nil {
		r.server.logger.Warn("a backup was not finished", "user", r.caller.Name, "error", err)
		_ = http.NewResponseController(r.w).Flush()
		panic(http.ErrAbortHandler) // so that even a client which does not parse the backup sees a failure
	}
	r.server.logger.Info("sent a backup", "user", r.caller.Name, "took", time.Since(began).Round(time.Millisecond))
	return written{}, nil
}
