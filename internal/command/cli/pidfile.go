package cli

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// writePIDFile records the process's id before the node recovers, which may take long. As in RabbitMQ, a file that cannot be
// written does not stop the start.
func writePIDFile(settings config.Config, logger *slog.Logger) (remove func()) {
	path, pid := settings.PIDFile, strconv.Itoa(os.Getpid())
	if path == "" || datadir.InUse(vfs.OS, settings.DataDir) { // this start will fail, and the file is the other process's
		return func() {}
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(pid), 0o644)); err != nil {
		logger.Warn("cannot write the pid file, which 'rabbitmqctl wait' and 'stop' do without", "cause", err.Error())
	}
	return func() {
		if text, _ := os.ReadFile(path); string(text) == pid { // the next node may have begun already
			_ = os.Remove(path) // the next start replaces one that stays
		}
	}
}
