package anynode

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func (m member) load(queue string, first, n int) (got apitypes.Load) {
	m.t.Helper()
	var load []byte
	for i := first; i < first+n; i++ {
		load = (&message.Portable{Offset: uint64(i), Properties: []byte{0, 0}, Body: fmt.Append(nil, i)}).AppendTo(load)
	}
	m.do("POST", "usagi/queues/VHOST/"+queue+"/load", string(load), &got)
	return got
}

func anyNodeTakesALoad(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("plain", nil)
	ch.declare("short", amqp.Table{"x-max-length": 5})
	ch.declare("log", amqp.Table{"x-queue-type": "stream"})
	_, err := ch.QueueDeclare("local", false, false, false, false, amqp.Table{"x-max-length": 5})
	must(t, err)
	for i, n := range nodes {
		equal(t, "loaded", n.load("plain", 2*i, 2).Loaded, 2)
		for _, queue := range []string{"short", "local"} {
			equal(t, "loaded into "+queue, n.load(queue, 2*i, 2).Loaded, min(2, 5-2*i))
		}
		copied := n.load("log", 100+i, 2) // each repeats one
		equal(t, "the stream's offsets", [2]uint64{copied.CopiedBelow, copied.NextOffset}, [2]uint64{uint64(102 + i), uint64(102 + i)})
	}
	nodes[1].holds("plain", "0", "1", "2", "3", "4", "5")
	nodes[1].holds("short", "0", "1", "2", "3", "4")
	nodes[1].holds("local", "0", "1", "2", "3", "4")
	nodes[1].holds("log", "100", "101", "102", "103")
}
