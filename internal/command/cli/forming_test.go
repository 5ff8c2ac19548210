package cli

import (
	"bytes"
	"net"
	"syscall"
	"testing"
)

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().String()
}

// startUnready starts a node without waiting for it. It returns a function that stops it, and expects it never to have been ready.
func (m *member) startUnready(flags ...string) (terminate func()) {
	var out bytes.Buffer
	process := m.serve(flags)
	process.Stdout = &out
	check(m.t, process.Start())
	m.t.Cleanup(func() { _ = process.Wait() })
	return func() {
		m.t.Helper()
		check(m.t, process.Process.Signal(syscall.SIGTERM))
		check(m.t, process.Wait())
		if out.Len() > 0 {
			m.t.Errorf("%s printed %q", m.name, &out)
		}
	}
}

func TestANodeSaysWhatKeepsItFromBeingReady(t *testing.T) {
	t.Parallel()
	n1, n2 := newMember(t, "n1"), newMember(t, "n2")
	first, second := freeAddress(t), freeAddress(t)
	at := func(address string, more ...string) []string {
		return append(append(n1.clusterFlags(clusterSecret), "--cluster", address), more...)
	}
	sized := func(address, size string) []string {
		return at(address, "--cluster-size", size, "--join", first+","+second)
	}

	n1.http = freeAddress(t)
	terminate := n1.startUnready(append(sized(first, "2"), "--http", n1.http)...)
	n1.comesToSay("doctor", "to found a cluster of 2: it has found 1", second)
	n1.comesToServe("/api/health/checks/reached-target-cluster-size", "503", "it has found 1")
	n1.run("ctl ping")
	n1.refuses("ctl check_running")
	terminate()

	n1.startUnready(append(sized(first, "2"), "--http", n1.http)...)
	n2.start(sized(second, "2")...)
	n1.run("ctl await_startup")
	n1.comesToServe("/api/health/checks/reached-target-cluster-size", "200 OK")
	n2.comesToServe("/api/health/checks/protocol-listener/clustering", "200 OK")

	n2.kill()
	n2.start(sized(second, "3")...)
	n2.comesToServe("/api/health/checks/reached-target-cluster-size", "503", "2 of 3 nodes are members")

	n1.run("ctl shutdown")
	n1.dir = t.TempDir()
	terminate = n1.startUnready(at(first, "--http", n1.http)...)
	n1.comesToSay("doctor", "is being called by members of another cluster, at "+second)
	n1.comesToServe("/api/health/checks/ready-to-serve-clients", "503", "another cluster")
	terminate()
}
