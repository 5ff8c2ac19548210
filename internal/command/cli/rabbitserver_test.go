package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
)

// A scriptSite is a directory with RabbitMQ's commands and one node's settings, in which start-up scripts run.
type scriptSite struct {
	t   *testing.T
	dir string
}

func newScriptSite(t *testing.T) scriptSite {
	s := scriptSite{t, t.TempDir()}
	self, err := os.Executable()
	check(t, err)
	for _, name := range []string{"rabbitmq-server", "rabbitmqctl"} {
		check(t, os.Symlink(self, filepath.Join(s.dir, name)))
	}
	conf := "listeners.tcp.1 = 127.0.0.1:0\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = 0\n"
	check(t, os.WriteFile(filepath.Join(s.dir, "rabbitmq.conf"), []byte(conf), 0o600))
	t.Cleanup(func() { _, _ = s.run("rabbitmqctl stop --idempotent") })
	return s
}

func (s scriptSite) run(script string) (string, error) {
	shell := exec.Command("sh", "-ec", script)
	shell.Dir, shell.Env = s.dir, usagiCommand(s.t).Env
	shell.Env = append(shell.Env, "PATH="+s.dir+":"+os.Getenv("PATH"), "USAGI_CONFIG="+s.dir, "USAGI_URL=", "USAGI_DATA_DIR=",
		"RABBITMQ_MNESIA_BASE="+s.dir+"/mnesia", "RABBITMQ_NODENAME=shop@localhost", "RABBITMQ_LOG_BASE="+s.dir+"/log")
	output, err := shell.CombinedOutput()
	return string(output), err
}

func (s scriptSite) expect(script, pattern string, succeeds bool) {
	s.t.Helper()
	if output, err := s.run(script); (err == nil) != succeeds || !regexp.MustCompile(pattern).MatchString(output) {
		s.t.Fatalf("%s\ngave %v and\n%s\nbut should match %s", script, err, output, pattern)
	}
}

func TestAScriptStartsDetachedAddsAUserStopsAndStartsAgain(t *testing.T) {
	newScriptSite(t).expect(`
		pid=mnesia/shop@localhost.pid
		rabbitmq-server -detached
		rabbitmqctl wait $pid
		kill -0 $(cat $pid)
		rabbitmqctl -q add_user ada secret
		rabbitmqctl stop $pid
		test ! -e $pid
		grep -q msg=stopping log/usagi.log

		RABBITMQ_PID_FILE=run/other.pid rabbitmq-server start +K true &
		rabbitmqctl wait --pid $! --timeout 60
		test $(cat run/other.pid) = $!
		rabbitmqctl -s list_users
		rabbitmqctl shutdown
		wait $!
		test ! -e run/other.pid`,
		`(?s)^usagi runs in the background as process \d+, and logs to ".*/log/usagi.log"\n.*\nada\t\[\]\n`, true)
}

func TestAScriptFetchesRabbitmqadminFromTheNode(t *testing.T) {
	s := newScriptSite(t)
	port, err := s.run(`rabbitmq-server -detached 2>/dev/null; rabbitmqctl -s listeners | sed -n 's/.*port: \([0-9]*\), protocol: http,.*/\1/p'`)
	check(t, err)
	port = strings.TrimSpace(port)
	reply, err := http.Get("http://127.0.0.1:" + port + "/cli/rabbitmqadmin")
	check(t, err)
	defer reply.Body.Close()
	script, err := io.ReadAll(reply.Body)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(s.dir, "rabbitmqadmin"), script, 0o600))
	s.expect("ln -s rabbitmqctl usagi; sh rabbitmqadmin -H 127.0.0.1 -P "+port+" declare queue 'name=a b'; rabbitmqctl -s list_queues name", "^queue declared\na b\n$", true)
}

func TestADetachedStartSaysWhyItFails(t *testing.T) {
	s := newScriptSite(t)
	s.expect("rabbitmq-server -detached --amqp 127.0.0.1", "is not host:port", false)
	s.expect("rabbitmq-server -detached -rabbit auth_backends '[rabbit_auth_backend_ldap]'", "the command line: .*auth_backends", false)
	s.expect("rabbitmq-server -detached; cp mnesia/*.pid first", "in the background", true)
	s.expect("rabbitmq-server -detached", "is in use by another usagi", false)
	s.expect("cmp first mnesia/*.pid", "^$", true)
}

func TestADetachedNodeThatWaitsForItsClusterLetsTheScriptGoOn(t *testing.T) {
	s := newScriptSite(t)
	s.expect(`echo 0123456789abcdef0123456789abcdef >secret; chmod 600 secret
		rabbitmq-server -detached --cluster 127.0.0.1:0 --cluster-secret-file secret --cluster-size 3 --join 127.0.0.1:1`, "in the background", true)
	text, err := os.ReadFile(filepath.Join(s.dir, "mnesia/shop@localhost.pid"))
	check(t, err)
	pid, err := strconv.Atoi(string(text))
	check(t, err)
	defer func() { _ = syscall.Kill(pid, syscall.SIGKILL) }()
	s.expect("rabbitmqctl ping", "Ping succeeded", true)
}

func TestWaitPassesOverAStalePIDFileAndNoticesADeath(t *testing.T) {
	s := newScriptSite(t)
	s.expect(`true & wait; echo $! >pid; rabbitmqctl wait pid --timeout 1`, "timed out", false)
	s.expect(`sleep 60 & echo $! >pid; victim=$!
		rabbitmqctl wait pid & waiter=$!
		for i in $(seq 60); do sleep 1; kill $victim; wait $victim || true; sleep 1; kill -0 $waiter || break; sleep 60 & victim=$!; echo $! >pid; done
		wait $waiter`, "process_not_running", false)
}

func TestADetachedNodeWithoutALogFileIsGivenOne(t *testing.T) {
	// No file can have this node's name, so none is made in this machine's /var/log.
	settings := config.Config{Name: "a/b@c", DataDir: filepath.Join(t.TempDir(), "data"), Log: config.Log{Console: config.Sink{JSON: true}}}
	check(t, new(detachedParent).keepLog(&settings))
	if log := settings.Log; log.Path != filepath.Join(settings.DataDir, "usagi.log") || !log.File.JSON || log.RotateAt == 0 {
		t.Errorf("the log is %+v", log)
	}
}

func TestArgumentsForErlangAreToldFromFlags(t *testing.T) {
	own, erlang := splitArguments(serveCommand().Flags(), strings.Fields("start --name a@b -name c --erlang-cookie=x --amqp=:1 -detached --data-dir"))
	if !slices.Equal(own, strings.Fields("--name a@b --amqp=:1 --data-dir")) || fmt.Sprint(erlang) != "[start -name c --erlang-cookie=x -detached]" {
		t.Errorf("they are %q and %q", own, erlang)
	}
}

func TestSetLogLevelChangesWhatTheNodeLogs(t *testing.T) {
	s := newScriptSite(t)
	const count = "; rabbitmqctl -q stop mnesia/*.pid; echo stops: $(grep -c msg=stopping log/usagi.log)"
	s.expect("rabbitmq-server -detached; rabbitmqctl set_log_level error"+count, "stops: 0\n", true)
	s.expect("echo log.file.level = error >>rabbitmq.conf; rabbitmq-server -detached; rabbitmqctl set_log_level info"+count, "stops: 1\n", true)
}
