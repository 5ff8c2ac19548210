package cli

import (
	"bytes"
	"fmt"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/usagi-mq/usagi/internal/command/rabbitctl"
)

func (m *member) rebalanceLeaders() {
	m.t.Helper()
	var out bytes.Buffer
	if rabbitctl.Queues("rabbitmq-queues").Run(m.t.Context(), []string{"rebalance", "all", "--data-dir", m.dir}, nil, &out, &out) != 0 {
		m.t.Fatal(out.String())
	}
}

func (m *member) leadsNothing() {
	m.t.Helper()
	if self := m.sees(m); len(self.Leads) > 0 || !self.Maintenance {
		m.t.Errorf("under maintenance it is %+v", self)
	}
}

func TestMaintenanceClosesClientsAndTheirPortAndKeepsTheirQueues(t *testing.T) {
	n := newMember(t, "n1").start()
	conn, ch := openChannel(t, n.amqp)
	_, err := ch.QueueDeclare("q", true, true, false, false, nil)
	check(t, err)
	_, err = ch.Consume("q", "", false, false, false, false, nil)
	check(t, err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	halfOpen, err := net.Dial("tcp", n.amqp)
	check(t, err)
	defer halfOpen.Close()

	n.run("ctl drain")
	if reason := <-closed; reason == nil || reason.Code != amqp.ConnectionForced || !strings.Contains(reason.Reason, "maintenance mode") {
		t.Errorf("the connection ended with %v", reason)
	}
	if _, err := amqp.Open(halfOpen, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}}); err == nil {
		t.Error("a client that had only connected could log in")
	}
	n.comesToServe("/api/health/checks/ready-to-serve-clients", "503", "under maintenance")
	n.comesToServe("/api/health/checks/is-in-service", "503")
	n.comesToServe("/api/nodes", `"being_drained":true`)
	n.refuses("doctor", "under maintenance")

	squatter, err := net.Listen("tcp", n.amqp) // which also shows that the port is closed
	check(t, err)
	n.refuses("ctl revive", "stays under maintenance", "address already in use")
	check(t, squatter.Close())
	n.run("ctl revive")
	n.comesToServe("/api/health/checks/ready-to-serve-clients", "200")
	_, ch = openChannel(t, n.amqp)
	_, err = ch.QueueDeclarePassive("q", true, true, false, false, nil)
	check(t, err)

	n.run("ctl drain")
	check(t, n.process.Process.Signal(syscall.SIGTERM))
	check(t, n.process.Wait())
}

func TestARollingRestartWaitsForTheNodeBefore(t *testing.T) {
	n1 := newMember(t, "n1").join()
	n2, n3 := newMember(t, "n2").join(n1), newMember(t, "n3").join(n1)
	n1.run("ctl await_online_quorum_plus_one")
	n1.run("ctl drain")
	n1.leadsNothing()
	n2.refuses("ctl await_online_quorum_plus_one -t 1")
	n2.comesToSay("ctl cluster_status", "Node: n1, status: marked for maintenance")
	n2.rebalanceLeaders()
	n1.leadsNothing()

	n2.run("ctl drain")
	n2.leadsNothing()
	n1.leadsNothing()
	n3.run("ctl drain") // no other can lead, so it goes on
	n3.run("ctl add_vhost still-working")
	n2.run("ctl revive")
	n2.awaits(func() string { return shardNumbers(n2.sees(n2).Leads) }, "0 1 2 3")
	n3.run("ctl revive")

	check(t, n1.process.Process.Signal(syscall.SIGTERM))
	check(t, n1.process.Wait())
	n2.refuses("ctl check_if_node_is_quorum_critical")
	n1.join(n2)
	n2.run("ctl await_online_quorum_plus_one")
	n2.rebalanceLeaders()
	if self := n2.sees(n1); len(self.Leads) == 0 || self.Maintenance {
		t.Errorf("after its restart it is %+v", self)
	}

	n3.kill()
	n2.refuses("ctl check_if_node_is_quorum_critical") // at once, when its view still shows three
}

func TestShovelsAndKafkasClientsLeaveANodeUnderMaintenance(t *testing.T) {
	n1, n2 := newMember(t, "n1"), newMember(t, "n2")
	n1.start(append(n1.clusterFlags(clusterSecret), "--kafka", "127.0.0.1:0")...)
	n1.run(`ctl set_parameter shovel s {"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b"}`)
	n1.comesToServe("/api/shovels", `"node":"n1"`, `"running"`)
	n2.start(append(n2.clusterFlags(clusterSecret, n1), "--kafka", "127.0.0.1:0")...)
	port := regexp.MustCompile(`port: (\d+), protocol: kafka`).FindStringSubmatch(n2.run("ctl listeners"))[1]
	client, err := kgo.NewClient(kgo.SeedBrokers("127.0.0.1:"+port), kgo.SASL(plain.Auth{User: "guest", Pass: "guest"}.AsMechanism()))
	check(t, err)
	defer client.Close()
	brokers := func() string {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
		check(t, err)
		return fmt.Sprint(len(metadata.Brokers), " brokers")
	}
	n2.awaits(brokers, "2 brokers")
	n1.run("ctl drain")
	n2.awaits(brokers, "1 brokers")
	n2.comesToServe("/api/shovels", `"node":"n2"`, `"running"`)
	n1.run("ctl revive")
	n2.awaits(brokers, "2 brokers")
	n1.run("ctl check_port_connectivity")
}
