package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A member is a node in a process of its own.
type member struct {
	t          *testing.T
	name, dir  string
	process    *exec.Cmd
	amqp, http string
}

const clusterSecret = "what these nodes have in common"

func newMember(t *testing.T, name string) *member {
	if testing.Short() {
		t.Skip("a cluster takes seconds to form")
	}
	return &member{t: t, name: name, dir: t.TempDir()}
}

// clusterFlags found a cluster, or join that of the members.
func (m *member) clusterFlags(secret string, join ...*member) []string {
	file := filepath.Join(m.t.TempDir(), "secret")
	check(m.t, os.WriteFile(file, []byte(secret), 0o600))
	flags := []string{"--cluster", "127.0.0.1:0", "--cluster-secret-file", file}
	for _, other := range join {
		flags = append(flags, "--join", other.sees(other).Address)
	}
	return flags
}

func (m *member) serve(flags []string) *exec.Cmd {
	return serveCommandIn(m.t, m.dir, append([]string{"--name", m.name}, flags...)...)
}

func (m *member) start(flags ...string) *member {
	m.t.Helper()
	m.process = m.serve(flags)
	m.amqp, m.http = launch(m.t, m.process, m.dir)
	return m
}

func (m *member) join(others ...*member) *member {
	m.t.Helper()
	return m.start(m.clusterFlags(clusterSecret, others...)...)
}

func (m *member) isRefused(why string, flags []string) {
	m.t.Helper()
	output, err := m.serve(flags).CombinedOutput()
	if err == nil || !strings.Contains(string(output), why) {
		m.t.Errorf("%s: %v, %q; want %q", m.name, err, output, why)
	}
}

func (m *member) kill() {
	check(m.t, m.process.Process.Kill())
	_ = m.process.Wait()
}

// try runs a command, whose words have spaces between them, on the node.
func (m *member) try(command string) (string, error) {
	var out bytes.Buffer
	root := rootCommand()
	root.SilenceUsage, root.SilenceErrors = true, true
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(append(strings.Fields(command), "--data-dir", m.dir))
	err := root.ExecuteContext(m.t.Context())
	if err != nil {
		out.WriteString(err.Error())
	}
	return out.String(), err
}

func (m *member) run(command string, parts ...string) string {
	m.t.Helper()
	out, err := m.try(command)
	if err != nil {
		m.t.Fatalf("%s on %s: %s", command, m.name, out)
	}
	shows(m.t, out, parts...)
	return out
}

func (m *member) refuses(command string, parts ...string) {
	m.t.Helper()
	out, err := m.try(command)
	if err == nil {
		m.t.Errorf("%s succeeds on %s", command, m.name)
	}
	shows(m.t, out, parts...)
}

// comesToSay repeats a command until one output has all the parts.
func (m *member) comesToSay(command string, parts ...string) {
	m.t.Helper()
	m.awaits(func() string { out, _ := m.try(command); return out }, parts...)
}

func (m *member) awaits(get func() string, parts ...string) {
	m.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(25 * time.Millisecond) {
		got := get()
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got, part) }) {
			return
		} else if time.Now().After(deadline) {
			shows(m.t, got, parts...)
			m.t.FailNow()
		}
	}
}

// comesToServe is comesToSay for a path on the HTTP port, whose status and headers count too.
func (m *member) comesToServe(path string, parts ...string) {
	m.t.Helper()
	m.awaits(func() string {
		request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, "http://guest:guest@"+m.http+path, nil)
		check(m.t, err)
		reply, err := http.DefaultClient.Do(request)
		check(m.t, err)
		defer reply.Body.Close()
		text := bytes.NewBufferString(reply.Status + "\n")
		check(m.t, reply.Header.Write(text))
		_, err = io.Copy(text, reply.Body)
		check(m.t, err)
		return text.String()
	}, parts...)
}

func (m *member) status() (status apitypes.ClusterStatus) {
	m.t.Helper()
	check(m.t, json.Unmarshal([]byte(m.run("cluster status --json")), &status))
	return status
}

func (m *member) sees(other *member) apitypes.Member {
	m.t.Helper()
	nodes := m.status().Nodes
	return nodes[slices.IndexFunc(nodes, func(n apitypes.Member) bool { return n.Name == other.name })]
}
