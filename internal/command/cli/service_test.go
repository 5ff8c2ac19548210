package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestServeRunsAsAService(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir) // for a short path to systemd's socket
	systemd, err := net.ListenPacket("unixgram", "notify")
	check(t, err)
	defer systemd.Close()
	expectState := func(want string) {
		t.Helper()
		state := make([]byte, 64)
		check(t, systemd.SetReadDeadline(time.Now().Add(30*time.Second)))
		if n, _, err := systemd.ReadFrom(state); string(state[:n]) != want {
			t.Fatalf("systemd was told %q, %v", state[:n], err)
		}
	}
	check(t, os.WriteFile("usagi.conf", []byte(`listeners.tcp.1 = 127.0.0.1:0
		management.tcp.ip = 127.0.0.1
		management.tcp.port = 0
		default_user = ada
		default_pass = overridden
		log.dir = .
		log.file.formatter = json
		log.console = true`), 0o600))

	server := usagiCommand(t, "serve", "--config", "usagi.conf", "--name", "flag")
	server.Env = append(server.Env, "NOTIFY_SOCKET=notify", "RABBITMQ_DEFAULT_PASS=s3cret", "RABBITMQ_NODENAME=variable", "USAGI_DATA_DIR=data")
	out, err := server.StdoutPipe()
	check(t, err)
	server.Stderr = server.Stdout
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	lines := bufio.NewScanner(out)
	await := func(pattern string) []string {
		t.Helper()
		for lines.Scan() {
			if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
				return match
			}
		}
		t.Fatalf("it never printed %s", pattern)
		return nil
	}

	expectState("READY=1")
	conn, err := amqp.Dial("amqp://ada:s3cret@" + await(`^usagi is ready: AMQP on (127\S+), HTTP on 127\S+, data in "data"$`)[1])
	check(t, err)
	defer conn.Close()
	if name := conn.Properties["cluster_name"]; name != "flag" {
		t.Errorf("the node is called %v", name)
	}
	check(t, os.Rename("usagi.log", "old.log"))
	check(t, server.Process.Signal(syscall.SIGHUP))
	await("reloaded")
	check(t, server.Process.Signal(syscall.SIGTERM))
	expectState("STOPPING=1")
	check(t, server.Wait())

	for file, want := range map[string]string{"old.log": `"msg":"listening"`, "usagi.log": `"msg":"stopping"`} {
		text, err := os.ReadFile(filepath.Join(dir, file))
		check(t, err)
		for line := range bytes.Lines(text) {
			if !json.Valid(line) || bytes.Contains(line, []byte("s3cret")) {
				t.Errorf("%s has %s", file, line)
			}
		}
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s", file, want)
		}
	}
}

func TestServeTouchesNothingIfASettingIsWrong(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("a.conf", []byte("\nhartbeat = 5\n"), 0o600))
	for flag, want := range map[string]string{
		"--config=a.conf": "usagi: a.conf:2: hartbeat: there is no such key; did you mean heartbeat?\n",
		"--config=":       "usagi: --config is empty\n",
		"--cluster=":      "usagi: --cluster is empty\n",
		"--join=":         "usagi: --join is empty\n",
	} {
		output, err := usagiCommand(t, "serve", "--data-dir=data", "--amqp=127.0.0.1:0", "--http=127.0.0.1:0", flag).CombinedOutput()
		if _, absent := os.Stat("data"); err == nil || string(output) != want || absent == nil {
			t.Errorf("%s: %v, %q, and the data directory: %v", flag, err, output, absent)
		}
	}
}
