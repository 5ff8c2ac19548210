package cli

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const asBinary = "USAGI_TEST_AS_BINARY"

// The test binary stands in for usagi, so that tests can signal and kill a real process.
func TestMain(m *testing.M) {
	if os.Getenv(asBinary) != "" {
		os.Exit(Main())
	}
	os.Exit(m.Run())
}

func usagiCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	foreign := func(v string) bool {
		return strings.HasPrefix(v, "RABBITMQ_") || strings.HasPrefix(v, "NOTIFY_SOCKET=")
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), foreign), asBinary+"=1", "USAGI_CONFIG="+os.DevNull)
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch returns once a node's process is ready, with the addresses that it has printed.
func launch(t *testing.T, server *exec.Cmd, dir string) (amqpAddr, httpAddr string) {
	t.Helper()
	out, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	line, _ := bufio.NewReader(out).ReadString('\n')
	ready := regexp.MustCompile(`^usagi is ready: AMQP on (\S+), HTTP on (\S+),.* data in "(.*)"\n$`).FindStringSubmatch(line)
	if ready == nil || ready[3] != dir {
		t.Fatalf("%q printed %q", server.Args[1:], line)
	}
	return ready[1], ready[2]
}

func serveCommandIn(t *testing.T, dir string, flags ...string) *exec.Cmd {
	return usagiCommand(t, append([]string{"serve", "--data-dir", dir, "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)...)
}

func startServer(t *testing.T, dir string) (server *exec.Cmd, addr string) {
	t.Helper()
	server = serveCommandIn(t, dir)
	addr, _ = launch(t, server, dir)
	return server, addr
}

func openChannel(t *testing.T, addr string) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := amqp.Dial("amqp://guest:guest@" + addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	check(t, err)
	return conn, ch
}

func TestServeSurvivesAKillAndStopsCleanly(t *testing.T) {
	const messages = 500
	dir := t.TempDir()
	server, addr := startServer(t, dir)
	_, ch := openChannel(t, addr)
	check(t, ch.Confirm(false))
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	check(t, err)
	var last *amqp.DeferredConfirmation
	for i := range messages {
		last, err = ch.PublishWithDeferredConfirm("", "q", false, false,
			amqp.Publishing{Body: fmt.Append(nil, i), DeliveryMode: amqp.Persistent})
		check(t, err)
	}
	if !last.Wait() {
		t.Fatal("no confirm")
	}
	check(t, server.Process.Kill())
	_ = server.Wait()

	server, addr = startServer(t, dir)
	conn, ch := openChannel(t, addr)
	for i := range messages {
		if d, _, err := ch.Get("q", true); err != nil || string(d.Body) != fmt.Sprint(i) {
			t.Fatalf("message %d is %q: %v", i, d.Body, err)
		}
	}
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	check(t, server.Process.Signal(syscall.SIGTERM))
	if reason := <-closed; reason == nil || reason.Code != amqp.ConnectionForced {
		t.Errorf("the connection ended with %v", reason)
	}
	check(t, server.Wait())
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	dir := t.TempDir()
	_, addr := startServer(t, dir)
	for want, args := range map[string][]string{
		"is in use by another usagi":       {"--data-dir", dir, "--amqp", "127.0.0.1:0"},
		"address already in use":           {"--data-dir", t.TempDir(), "--amqp", addr},
		"is not host:port":                 {"--data-dir", t.TempDir(), "--amqp", "127.0.0.1"},
		"cannot create the data directory": {"--data-dir", os.Args[0] + "/data", "--amqp", "127.0.0.1:0"},
		"unknown flag: --datadir":          {"--datadir", dir},
	} {
		output, err := usagiCommand(t, append([]string{"serve", "--http", "127.0.0.1:0"}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%v: %v, %q; want %q", args, err, output, want)
		}
	}
}
