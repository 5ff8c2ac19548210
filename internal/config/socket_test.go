package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheSocketIsPrivateAtAnyDepth(t *testing.T) {
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), strings.Repeat("deep", 50))} {
		must(t, os.MkdirAll(dir, 0o755))
		must(t, os.WriteFile(SocketPath(dir), nil, 0o644)) // as if a crash had left it
		listener, err := ListenSocket(dir)
		must(t, err)
		info, err := os.Stat(SocketPath(dir))
		must(t, err)
		if info.Mode() != fs.ModeSocket|0o600 {
			t.Errorf("its mode is %v", info.Mode())
		}
		client, err := DialSocket(t.Context(), dir)
		must(t, err)
		server, err := listener.Accept()
		must(t, err)
		must(t, errors.Join(client.Close(), server.Close(), listener.Close()))
		if _, err := DialSocket(t.Context(), dir); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), SocketPath(dir)) {
			t.Errorf("once it is closed, dialling gives %v", err)
		}
	}
}
