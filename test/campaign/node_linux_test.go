package campaign

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	mib       = 1 << 20
	waitLimit = time.Minute
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(waitLimit); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited %v until %s", waitLimit, what)
		}
	}
}

func build(t *testing.T) (binary string) {
	t.Helper()
	binary = filepath.Join(t.TempDir(), "usagi")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/usagi").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

// A node is a process of the binary.
type node struct {
	t      *testing.T
	binary string
	// These may be left empty.
	data, config string
	flags, env   []string
	descriptors  int

	dir               string
	amqp, http, kafka string
	cmd               *exec.Cmd
	ended             chan struct{}
}

func (n *node) start() *node {
	n.t.Helper()
	if n.dir == "" {
		n.dir = n.t.TempDir()
		n.data = cmp.Or(n.data, filepath.Join(n.dir, "data"))
		n.t.Cleanup(func() {
			n.end()
			if n.t.Failed() {
				log := n.log()
				n.t.Logf("the end of the node's log:\n%s", log[max(0, len(log)-1000):])
			}
		})
	}
	config := filepath.Join(n.dir, "config")
	must(n.t, os.WriteFile(config, []byte("log.connection.level = warning\n"+n.config), 0o600))
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(n.t, err)
	defer log.Close()
	args := append([]string{
		n.binary, "serve", "--data-dir", n.data, "--config", config, "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--kafka", "127.0.0.1:0",
	}, n.flags...)
	if n.descriptors > 0 {
		args = append([]string{"prlimit", fmt.Sprint("--nofile=", n.descriptors)}, args...)
	}
	cmd, ended := exec.Command(args[0], args[1:]...), make(chan struct{})
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = append([]string{}, n.env...), log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	must(n.t, err)
	must(n.t, cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n') // it is empty if the start fails
	n.cmd, n.ended = cmd, ended
	go func() { _ = cmd.Wait(); close(ended) }() // stop looks at how it ended
	for protocol, address := range map[string]*string{"AMQP": &n.amqp, "HTTP": &n.http, "Kafka": &n.kafka} {
		found := regexp.MustCompile(protocol + ` on ([^, ]+)`).FindStringSubmatch(line)
		if found == nil {
			n.t.Fatalf("the node printed %q", line)
		}
		*address = found[1]
	}
	return n
}

// stop ends the node in good order, and checks its files.
func (n *node) stop() {
	n.t.Helper()
	must(n.t, n.cmd.Process.Signal(syscall.SIGTERM))
	await(n.t, "the node has stopped", func() bool { return !n.running() })
	if !n.cmd.ProcessState.Success() {
		n.t.Fatalf("the node ended with %v", n.cmd.ProcessState)
	}
	must(n.t, n.command("check"))
}

func (n *node) running() bool {
	select {
	case <-n.ended:
		return false
	default:
		return true
	}
}

func (n *node) end() {
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // it may have ended
		<-n.ended
	}
}

func (n *node) log() string {
	log, err := os.ReadFile(filepath.Join(n.dir, "log"))
	must(n.t, err)
	return string(log)
}

func (n *node) command(args ...string) error {
	cmd := exec.Command(n.binary, append(args, "--data-dir", n.data)...)
	cmd.Env = append([]string{}, n.env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("usagi %s: %w: %s", args[0], err, out)
	}
	return nil
}

func (n *node) dial() (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:guest@"+n.amqp, amqp.Config{Heartbeat: 5 * time.Second})
}

// channel is on a connection of its own, which lasts as long as the test.
func (n *node) channel() *amqp.Channel {
	n.t.Helper()
	conn, err := n.dial()
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }) // the node may be gone
	ch, err := conn.Channel()
	must(n.t, err)
	return ch
}

var web = &http.Client{Timeout: waitLimit, Transport: &http.Transport{}}

type object = map[string]any

func (n *node) request(method, path string, content []byte) ([]byte, error) {
	request, err := http.NewRequest(method, "http://guest:guest@"+n.http+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %s", path, reply.Status, body)
	}
	return body, err
}

func (n *node) get(path string) ([]byte, error) { return n.request("GET", path, nil) }

// call sends JSON, and reads the answer's unless that is nil.
func (n *node) call(method, path string, question, answer any) error {
	content, err := json.Marshal(question)
	if err == nil {
		content, err = n.request(method, path, content)
	}
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(content, answer)
}

// figures reads the lines that have a name and a number.
func figures(text []byte) map[string]float64 {
	all := map[string]float64{}
	for line := range bytes.Lines(text) {
		if words := strings.Fields(string(line)); len(words) >= 2 {
			if value, err := strconv.ParseFloat(words[1], 64); err == nil {
				all[strings.TrimSuffix(words[0], ":")] = value
			}
		}
	}
	return all
}

func (n *node) metrics() map[string]float64 {
	n.t.Helper()
	text, err := n.get("/metrics")
	must(n.t, err)
	return figures(text)
}

// peakMemory is the most that was resident since it was last asked for, in MiB.
func (n *node) peakMemory() float64 {
	n.t.Helper()
	proc := fmt.Sprint("/proc/", n.cmd.Process.Pid)
	status, err := os.ReadFile(proc + "/status")
	must(n.t, err)
	must(n.t, os.WriteFile(proc+"/clear_refs", []byte("5"), 0))
	return figures(status)["VmHWM"] / 1024
}

// disk is the size of its files, in MiB.
func (n *node) disk() (size float64) {
	_ = filepath.WalkDir(n.data, func(_ string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size()) / mib
			}
		}
		return nil
	})
	return size
}
