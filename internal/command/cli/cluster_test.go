package cli

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A flow publishes numbered messages to some queues in turn.
type flow struct {
	t      *testing.T
	ch     *amqp.Channel
	queues int
	rounds int
}

func newFlow(m *member, queues int) *flow {
	f := &flow{t: m.t, queues: queues}
	f.through(m)
	for i := range queues {
		_, err := f.ch.QueueDeclare(fmt.Sprint("q", i), true, false, false, false, nil)
		check(m.t, err)
	}
	return f
}

func (f *flow) through(m *member) *amqp.Connection {
	conn, ch := openChannel(f.t, m.amqp)
	check(f.t, ch.Confirm(false))
	f.ch = ch
	return conn
}

// round gives each queue its next number, and waits for the confirms.
func (f *flow) round() bool {
	f.rounds++
	var confirms []*amqp.DeferredConfirmation
	for i := range f.queues {
		confirm, err := f.ch.PublishWithDeferredConfirm("", fmt.Sprint("q", i), false, false,
			amqp.Publishing{Body: fmt.Append(nil, f.rounds), DeliveryMode: amqp.Persistent})
		if err != nil {
			f.t.Error(err)
			return false
		}
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			f.t.Errorf("round %d was not confirmed", f.rounds)
			return false
		}
	}
	return true
}

// during keeps publishing while something is done.
func (f *flow) during(do func()) {
	stop := make(chan struct{})
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer close(stop)
	publishing.Go(func() {
		for f.round() {
			select {
			case <-stop:
				return
			default:
			}
		}
	})
	do()
}

func (f *flow) isWholeAt(m *member) {
	f.t.Helper()
	for i := range f.queues {
		same(f.t, m.run(fmt.Sprintf("consume q%d --count %d --idle 1m", i, f.rounds)), numbers(1, f.rounds))
	}
	m.comesToSay("ctl list_queues -s messages", strings.Repeat("0\n", f.queues))
}

func TestALoneNodeGrowsIntoAClusterThatIsReshapedUnderLoad(t *testing.T) {
	t.Parallel()
	n1 := newMember(t, "n1").start()
	messages := newFlow(n1, 6)
	messages.round()
	n1.run("cluster status", "Node n1 is in no cluster, so it alone has its 6 queues.")
	n1.refuses("cluster rebalance", "node 'n1' is in no cluster")
	n1.kill()
	n1.join()

	stranger := newMember(t, "stranger")
	stranger.isRefused(`usagi: node "stranger" cannot join the cluster: the node at `+n1.sees(n1).Address+" has a different cluster secret", stranger.clusterFlags("what some other nodes have in common", n1))
	stranger = newMember(t, "stranger").start()
	stranger.kill()
	stranger.isRefused(`node "stranger" cannot join, since it holds data of its own`, stranger.clusterFlags(clusterSecret, n1))

	messages.through(n1)
	var n2, n3, n4 *member
	messages.during(func() {
		n2, n3 = newMember(t, "n2").join(n1), newMember(t, "n3").join(n1)
		n2.run("cluster rebalance", "The cluster is balanced.")
		for _, shard := range n2.status().Shards[1:] {
			if shard.Queues != 2 {
				t.Errorf("shard %d has %d of the 6 queues", shard.Number, shard.Queues)
			}
		}

		n4 = newMember(t, "n4").join(n3)
		n4.run("cluster drain n2", "Drained n2.")
		if drained := n4.sees(n2); len(drained.Leads)+len(drained.Holds) > 0 {
			t.Errorf("the drained node is %+v", drained)
		}
		n1.comesToSay("ctl cluster_status", "Node: n2, status: marked for maintenance", "Node: n4, status: not under maintenance")
		n4.run("cluster resume n2", "Resumed n2.")

		n3.refuses("cluster remove n3", "ask another node")
		n3.refuses("cluster remove n9", "no node 'n9' in the cluster, which has n1, n2, n3, n4")
		n4.run("ctl forget_cluster_node n3")
		_ = n3.process.Wait()

		n4.refuses("cluster replicas 8", "must be from 1 to 7")
		n4.run("cluster replicas 2", "Each shard has 2 replicas")
	})
	status := n4.status()
	for _, shard := range status.Shards[1:] {
		if len(shard.Replicas) != 2 || len(status.Nodes) != 3 {
			t.Errorf("among %d nodes, shard %d has %+v", len(status.Nodes), shard.Number, shard.Replicas)
		}
	}
	messages.isWholeAt(n2)
}

func TestAClusterShowsWhatFailsAndIsRecovered(t *testing.T) {
	t.Parallel()
	n1 := newMember(t, "n1").join()
	n2, n3 := newMember(t, "n2").join(n1), newMember(t, "n3").join(n1)
	n2.run("ctl await_online_nodes 3")
	n2.run("ctl await_online_quorum_plus_one")
	n2.comesToSay("cluster status", "as n2 sees it. Every shard works, and any one node may fail.")
	n2.comesToSay("ctl cluster_status", "Running Nodes\n\nn1\nn2\nn3\n", "Node: n3, interface: 127.0.0.1")
	messages := newFlow(n1, 3)
	messages.round()
	n3.comesToSay("ctl list_queues -s name messages members", "q0\t1\t[n1, n2, n3]", "q1\t1\t", "q2\t1\t")
	n3.comesToServe("/api/overview", `"queue_created":3,`)

	// An alarm on one node holds up the publishers of another.
	blocked := messages.through(n1).NotifyBlocked(make(chan amqp.Blocking, 64))
	n3.run("ctl set_disk_free_limit mem_relative 1000000")
	n1.comesToSay("doctor", "Node 'n3' is low on disk")
	n1.comesToSay("ctl check_alarms", "Error:", "Free disk space alarm on node n3")
	n1.run("ctl check_local_alarms")
	messages.during(func() {
		for (<-blocked).Reason != "low on disk at n3" {
			continue
		}
		n3.run("ctl set_disk_free_limit 1")
	})

	n3.kill()
	n1.comesToSay("cluster status", "no failure to spare", "n1, n2, n3 (down)")
	n1.comesToSay("doctor", "Node 'n3', at 127.0.0.1:", "one more could stop shards 0, 1, 2 and 3")
	n1.comesToSay("ctl cluster_status", "Disk Nodes\n\nn1\nn2\nn3\n\nRunning Nodes\n\nn1\nn2\n\n")
	n1.refuses("ctl check_if_node_is_quorum_critical")
	n1.comesToServe("/metrics", "usagi_cluster_leased 1", `usagi_cluster_member_up{member="n3"} 0`, `usagi_shard_quorum{shard="3"} 1`, `usagi_shard_spare_failures{shard="3"} 0`)
	n1.comesToServe("/api/queues/%2F/q0", `"state":"running"`, `"members":["n1","n2","n3"],"online":["n1","n2"]`)
	messages.round() // which n1 must now have, to make a majority

	n2.kill()
	n1.comesToSay("cluster status", "This node is cut off from the majority", "unreachable")
	n1.comesToSay("doctor", "It cannot reach nodes 'n2' and 'n3'.")
	n1.comesToSay("ctl cluster_status", "Node n1 cannot communicate with n2, n3")
	n1.comesToServe("/metrics", "usagi_cluster_leased 0", "usagi_cluster_members_up 1")
	n1.comesToServe("/api/overview", "200 OK", "Usagi-Cut-Off: true")
	n1.comesToServe("/api/health/checks/ready-to-serve-clients", "503 ", "cut off from the cluster's majority")
	n1.refuses("ctl list_queues", "cut off from the cluster's majority: 'usagi doctor' says")

	n1.refuses("cluster recover --accept-data-loss", "in use by another usagi")
	n1.kill()
	n1.refuses("cluster recover", "It has replicas of these data shards: 1 2 3.", "add --accept-data-loss")
	n1.run("cluster recover --accept-data-loss", "Node n1 is now the only member")
	messages.isWholeAt(n1.join())
}
