package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// A scriptHost is a scriptSite that has an address of its own on loopback, and a cookie.
type scriptHost struct {
	scriptSite
	variables string
}

// newScriptHosts returns the hosts of rabbit@127.0.0.2 and so on, which have one port for their cluster.
func newScriptHosts(t *testing.T, count int) (hosts []scriptHost) {
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { reserved.Close() })
	for i := range count {
		s, ip := newScriptSite(t), fmt.Sprint("127.0.0.", i+2)
		check(t, os.Symlink("rabbitmqctl", filepath.Join(s.dir, "usagi")))
		check(t, os.WriteFile(filepath.Join(s.dir, "usagi.conf"), []byte("distribution.listener.interface = "+ip), 0o600))
		hosts = append(hosts, scriptHost{s, fmt.Sprintf("export RABBITMQ_NODENAME=rabbit@%s RABBITMQ_DIST_PORT=%d RABBITMQ_ERLANG_COOKIE=sixteen-or-more-characters\n",
			ip, reserved.Addr().(*net.TCPAddr).Port)})
	}
	return hosts
}

func (h scriptHost) expect(script, pattern string, succeeds bool) {
	h.t.Helper()
	h.scriptSite.expect(h.variables+script, pattern, succeeds)
}

const (
	storeAnOrder = `echo '{"queues":[{"vhost":"/","name":"orders","durable":true}]}' >orders.json
		rabbitmqctl import_definitions orders.json; usagi publish "" orders one
		`
	showMembers = "rabbitmqctl cluster_status --formatter json | tr -d ' \n'"
)

func TestScriptsFormAClusterAndTakeItApart(t *testing.T) {
	hosts := newScriptHosts(t, 3)
	first, second, third := hosts[0], hosts[1], hosts[2]
	first.expect("rabbitmq-server -detached\n"+storeAnOrder, "", true)
	second.expect(`rabbitmq-server -detached; rabbitmqctl add_vhost own
		rabbitmqctl stop_app; rabbitmqctl reset; rabbitmqctl join_cluster --ram rabbit@127.0.0.2; rabbitmqctl start_app
		echo vhosts: $(rabbitmqctl -s list_vhosts)`, "vhosts: /\n", true)
	third.expect("rabbitmq-server -detached; rabbitmqctl join_cluster rabbit@127.0.0.3", "Clustering node rabbit@127.0.0.4 with", true)

	// A container runs its script again at every start.
	const all = `"running_nodes":\["rabbit@127.0.0.2","rabbit@127.0.0.3","rabbit@127.0.0.4"\]`
	third.expect(`rabbitmqctl stop; rabbitmq-server -detached
		rabbitmqctl stop_app; rabbitmqctl join_cluster rabbit@127.0.0.2; rabbitmqctl start_app; rabbitmqctl await_online_nodes 3
		`+showMembers, all, true)

	first.expect("rabbitmqctl stop_app; rabbitmqctl reset; rabbitmqctl start_app; echo queues: $(rabbitmqctl -s list_queues)\n"+showMembers,
		`(?s)queues:\n.*"disk_nodes":\["rabbit@127.0.0.2"\]`, true)
	second.expect("rabbitmqctl -s list_queues\n"+showMembers, `(?s)^orders\t1\n.*"disk_nodes":\["rabbit@127.0.0.3","rabbit@127.0.0.4"\]`, true)
	second.expect("usagi audit", `\(owner\) .*cluster.requested .*reset rabbit@127.0.0.2`, true)
	second.expect("rabbitmqctl join_cluster rabbit@127.0.0.2", "is a member of another cluster", false)
}

func TestANodeThatCannotJoinKeepsItsData(t *testing.T) {
	hosts := newScriptHosts(t, 2)
	h := hosts[0]
	hosts[1].expect("RABBITMQ_ERLANG_COOKIE=that-of-another-cluster rabbitmq-server -detached", "", true)
	h.expect("RABBITMQ_ERLANG_COOKIE=short rabbitmq-server -detached; rabbitmqctl join_cluster rabbit@127.0.0.3", "fewer than 16 characters", false)
	h.expect("rabbitmqctl stop; rabbitmq-server -detached; rabbitmqctl join_cluster rabbit@127.0.0.2", "cannot join itself", false)
	h.expect("rabbitmqctl join_cluster rabbit@127.0.0.3", "different cluster secret.*Erlang cookie", false)
	h.expect("rabbitmqctl join_cluster 127.0.0.3", "is not the name of a node", false)
	h.expect(storeAnOrder+"rabbitmqctl join_cluster rabbit@127.0.0.3", "queue 'orders' in vhost '/' has messages", false)
	h.expect("rabbitmqctl reset", "needs stop_app first", false)
	h.expect(`rabbitmqctl stop_app; port=$(rabbitmqctl -s listeners | sed -n 's/.*port: \([0-9]*\), protocol: http,.*/\1/p')
		rabbitmqctl --url http://guest:guest@127.0.0.1:$port reset`, "only a command on the node's own machine", false)
	h.expect("rabbitmqctl -q start_app; rabbitmqctl -s list_queues", "^orders\t1\n$", true)
}
