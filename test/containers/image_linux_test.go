package containers

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestTheImageKeepsMessagesInTheVolumeThatIsMounted(t *testing.T) {
	need(t)
	for name, c := range map[string]struct {
		path, user string
		bind       bool // a directory of root's, as Docker makes one, and no named volume
		env        []string
		command    []string
	}{
		"usagi's path":     {path: "/var/lib/usagi", command: []string{"usagi", "serve"}},
		"RabbitMQ's path":  {path: "/var/lib/rabbitmq"},
		"a bind mount":     {path: "/var/lib/rabbitmq/mnesia", bind: true, command: []string{"docker-entrypoint.sh", "rabbitmq-server"}},
		"any user":         {path: "/var/lib/rabbitmq", user: "12345:54321"},
		"RabbitMQ's base":  {path: "/var/log/rabbitmq", env: []string{"RABBITMQ_MNESIA_BASE=/var/log/rabbitmq"}},
		"a script of bash": {path: "/var/lib/rabbitmq", bind: true, command: []string{"/bin/bash", "-c", "[[ -w /etc/rabbitmq ]] && exec env -i /opt/rabbitmq/sbin/rabbitmq-server"}},
	} {
		t.Run(name, func(t *testing.T) {
			volume := newDir()
			if !c.bind {
				named, err := newVolume(c.path, "named")
				must(t, err)
				volume = named
			}
			up := func(hostname string) *container {
				node := (&container{user: c.user, env: c.env, mounts: []mount{{from: volume, to: c.path}}}).up(t, hostname, c.command...)
				node.awaitHealth(t, image.healthCheck)
				return node
			}
			node := up("first")
			run(t, node.command("sh", "-ec", `rabbitmq-diagnostics -q ping; rabbitmq-diagnostics -q check_port_connectivity; rabbitmqctl status
				echo '{"queues": [{"name": "jobs", "vhost": "/", "durable": true}]}' | rabbitmqctl import_definitions; usagi publish "" jobs kept`))
			var process syscall.Stat_t
			must(t, syscall.Stat("/proc/"+strconv.Itoa(node.process.Process.Pid), &process))
			if process.Uid == 0 || strings.Contains(node.output(), "WARN") {
				t.Errorf("the node runs as user %d, and should have nothing to warn of", process.Uid)
			}
			node.down(t)
			if got := run(t, up("second").command("usagi", "consume", "jobs", "--count", "1", "--idle", "30s")); got != "kept\n" {
				t.Errorf("the next container has %q", got)
			}
		})
	}
}

func TestTheImageHasRabbitMQsCommandsAndMetricsButKeepsGuestOut(t *testing.T) {
	need(t)
	node := new(container).up(t, "rabbitmq")
	node.awaitHealth(t, image.healthCheck)
	run(t, node.command("sh", "-ec", `rabbitmqctl wait /var/lib/rabbitmq/mnesia/rabbit@rabbitmq.pid; rabbitmq-plugins is_enabled rabbitmq_prometheus
		rabbitmq-queues check_if_node_is_quorum_critical; rabbitmq-upgrade await_online_quorum_plus_one; rabbitmqadmin list vhosts`))
	wantMetrics(t, "http://"+node.ip.String()+":15692/metrics")
	if _, err := amqp.Dial("amqp://guest:guest@" + node.ip.String()); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("guest, from another address, got %v", err)
	}
	if !strings.Contains(node.output(), "no named volume") {
		t.Error("it has not said that its data will be lost")
	}
}

func TestTheImageReadsSettingsFromRabbitMQsDirectory(t *testing.T) {
	need(t)
	settings := newDir()
	must(t, os.WriteFile(settings+"/rabbitmq.conf", []byte("default_user = shop\ndefault_pass = s3cret\nlisteners.tcp.default = 5673\n"), 0o644))
	node := (&container{mounts: []mount{{settings, "/etc/rabbitmq", true}}}).up(t, "rabbitmq")
	node.awaitHealth(t, image.healthCheck)
	conn, err := amqp.Dial("amqp://shop:s3cret@" + node.ip.String() + ":5673")
	must(t, err)
	conn.Close()
}

// direct is a client that knows of no proxy.
var direct = &http.Client{Transport: &http.Transport{}}

func wantMetrics(t *testing.T, url string) {
	t.Helper()
	response, err := direct.Get(url)
	must(t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), "rabbitmq_identity_info") {
		t.Errorf("%s gives %s: %.200s", url, response.Status, text)
	}
}
