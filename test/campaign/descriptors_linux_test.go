package campaign

import (
	"flag"
	"strings"
	"testing"
	"time"
)

var descriptors = flag.Int("descriptors", 0, "run TestClientsCannotTakeEveryDescriptor under this limit on open files, from 256 to 512")

// Every listener is crowded at once, while a backlog makes the storage open file after file.
func TestClientsCannotTakeEveryDescriptor(t *testing.T) {
	if *descriptors == 0 {
		t.Skip("needs -descriptors")
	}
	n := &node{t: t, binary: build(t), descriptors: *descriptors, config: "handshake_timeout = 600000\n"}
	plain, secure := n.withEveryListener()
	backlog(0, 0)(n)
	ch, tr := n.channel(), startTraffic(n, goodFlows...)
	must(t, ch.Confirm(false))
	stop := manner{clients: 4 * *descriptors, act: func(d *endpoints, i int) *caller {
		return d.bare([]string{d.amqp, d.kafka, d.http, d.cluster}[i%4])
	}}.begin(plain, secure)
	await(t, "clients are turned away", func() bool { return strings.Contains(n.log(), "turning connections away") })

	bulk := flow{name: "amq.fanout", burst: 100, size: mib}
	must(t, ch.QueueBind(bait, "", bulk.name, false, nil))
	sent := make(chan error, 1)
	go func() { sent <- bulk.send(ch, 0) }()
	select {
	case err := <-sent:
		must(t, err)
	case <-time.After(waitLimit):
		t.Error("the backlog was not confirmed")
	}
	must(t, n.command("ctl", "list_queues"))
	if strings.Contains(n.log(), "too many open files") {
		t.Error("the node ran out of descriptors")
	}
	stop()
	await(t, "a new client is served", func() bool { return n.churn(1) == nil })
	tr.finish()
	n.stop()
}
