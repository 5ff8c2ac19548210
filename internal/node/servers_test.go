package node

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestEveryProtocolInTheTableHasAServer(t *testing.T) {
	settings := config.Config{DataDir: t.TempDir()}
	for _, p := range config.Protocols {
		settings.Listeners = append(settings.Listeners, config.Listener{Protocol: p, Addr: "127.0.0.1:0"})
	}
	n, err := Start(settings, Options{FS: vfs.OS, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer n.Close()
	for _, p := range config.Protocols {
		address, _ := n.Addr(p)
		conn, err := net.DialTCP("tcp", nil, address)
		must(t, err)
		defer conn.Close()
		// Only a server that accepts the connection can close it.
		_, err = io.WriteString(conn, strings.Repeat("nonsense\n", 2))
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("nobody serves %s", p)
		}
	}
}
