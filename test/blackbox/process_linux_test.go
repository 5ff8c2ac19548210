package blackbox

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// clusterPatience allows for elections on a busy machine.
const clusterPatience = 4 * waitLimit

// A process is a node of a cluster.
type process struct {
	t         *testing.T
	name, dir string
	flags     []string
	// cluster has a loopback address of the node's own, so that nobody takes its port while it is down.
	cluster, amqp, http string
	cmd                 *exec.Cmd
}

type processes []*process

func startProcesses(t *testing.T, n int) (nodes processes) {
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte(uniqueName()), 0o600))
	network := fmt.Sprintf("127.%d.%d", 1+rand.N(254), rand.N(256))
	for i := range n {
		p := &process{t: t, name: fmt.Sprint("n", i+1), dir: t.TempDir(), cluster: fmt.Sprintf("%s.%d:0", network, i+1)}
		p.flags = []string{"--cluster-secret-file", secret}
		if i > 0 {
			p.flags = append(p.flags, "--join", nodes[0].cluster)
		}
		t.Cleanup(p.end)
		p.start()
		await(t, p.name+" is a member", func() bool { return len(p.status().Nodes) > i })
		p.cluster, nodes = p.status().Nodes[i].Address, append(nodes, p)
	}
	nodes.awaitHealth()
	return nodes
}

var readyLine = regexp.MustCompile(`^usagi is ready: AMQP on (\S+), HTTP on (\S+),`)

func (p *process) start() {
	p.t.Helper()
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(p.t, err)
	defer log.Close()
	p.cmd = exec.Command(os.Args[0], append([]string{
		"serve", "--name", p.name, "--data-dir", filepath.Join(p.dir, "data"), "--config", os.DevNull,
		"--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--cluster", p.cluster,
	}, p.flags...)...)
	p.cmd.Env, p.cmd.Stderr, p.cmd.SysProcAttr = []string{asBinary + "=1"}, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := p.cmd.StdoutPipe()
	must(p.t, err)
	must(p.t, p.cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	ready := readyLine.FindStringSubmatch(line)
	if ready == nil {
		p.t.Fatalf("%s printed %q", p.name, line)
	}
	p.amqp, p.http = ready[1], ready[2]
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.cmd.Wait()
}

func (p *process) terminate() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	must(p.t, p.cmd.Wait())
}

// pause returns once all of its threads stand still.
func (p *process) pause() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(p.t, err)
}

func (p *process) resume() { must(p.t, p.cmd.Process.Signal(syscall.SIGCONT)) }

func (p *process) end() {
	if p.cmd != nil && p.cmd.Process != nil {
		p.kill()
	}
	if log, _ := os.ReadFile(filepath.Join(p.dir, "log")); p.t.Failed() {
		p.t.Logf("the log of %s:\n%s", p.name, log)
	}
}

// read leaves into as it is if the node refuses.
func (p *process) read(path string, into any) {
	p.t.Helper()
	client := http.Client{Timeout: clusterPatience, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://guest:guest@" + p.http + "/api/" + path)
	must(p.t, err)
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		must(p.t, json.NewDecoder(reply.Body).Decode(into))
	}
}

func (p *process) status() (status apitypes.ClusterStatus) {
	p.read("usagi/cluster", &status)
	return status
}

// awaitHealth returns once every node says that every shard could lose one.
func (nodes processes) awaitHealth() {
	for _, p := range nodes {
		await(p.t, p.name+" sees a healthy cluster", func() bool {
			status := p.status()
			return len(status.Nodes) == len(nodes) && !slices.ContainsFunc(status.Shards, func(s apitypes.Shard) bool {
				return s.State != apitypes.Healthy || s.Spare == 0 || s.Awaits != ""
			})
		})
	}
}

func (nodes processes) leaderOf(queue string) *process {
	i := -1
	await(nodes[0].t, queue+" has a leader", func() bool {
		var q struct{ Leader string }
		nodes[0].read("queues/%2F/"+queue, &q)
		i = slices.IndexFunc(nodes, func(p *process) bool { return p.name == q.Leader })
		return i >= 0
	})
	return nodes[i]
}

func (nodes processes) without(gone *process) processes {
	return slices.DeleteFunc(slices.Clone(nodes), func(p *process) bool { return p == gone })
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(clusterPatience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited %v until %s", clusterPatience, what)
		}
	}
}
