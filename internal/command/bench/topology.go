package bench

import (
	"crypto/rand"
	"fmt"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A queueKind also decides how a queue is used: the durable kinds get persistent messages, and
// consumers that acknowledge.
type queueKind int

const (
	transientQueue queueKind = iota
	durableQueue
	quorumQueue
	streamQueue
)

// A topology is what a scenario declares, and where its messages must end up. Producers go round
// the keys: message n has key n modulo their number.
type topology struct {
	name         string // begins the name of every object
	kind         queueKind
	exchange     string // empty for the default exchange
	exchangeType string
	queues       []string
	bindings     []binding
	keys         []string
	keyIndexes   [][]uint64 // for each queue, the indexes of the keys that lead to it, ascending
}

type binding struct {
	queue   int
	pattern string
}

// newTopology names the objects so that they collide with nobody's, an earlier run's included.
func newTopology(kind queueKind, exchangeType string, queues int) *topology {
	name := "bench-" + rand.Text()[:8]
	t := &topology{name: name, kind: kind, exchangeType: exchangeType, keyIndexes: make([][]uint64, queues)}
	if exchangeType != "" {
		t.exchange = name
	}
	for i := range queues {
		t.queues = append(t.queues, fmt.Sprintf("%s-%d", name, i))
	}
	return t
}

// directTopology sends to each queue in turn, through the default exchange.
func directTopology(kind queueKind, queues int) *topology {
	t := newTopology(kind, "", queues)
	t.keys = t.queues
	for i := range queues {
		t.keyIndexes[i] = []uint64{uint64(i)}
	}
	return t
}

// fanoutTopology sends every message to every queue.
func fanoutTopology(kind queueKind, queues int) *topology {
	t := newTopology(kind, "fanout", queues)
	t.keys = []string{""}
	for i := range queues {
		t.bindings = append(t.bindings, binding{queue: i})
		t.keyIndexes[i] = []uint64{0}
	}
	return t
}

func (t *topology) durable() bool { return t.kind != transientQueue }

// declareChannels is how many declarations are under way at once.
const declareChannels = 50

func (t *topology) declare(c *amqpclient.Conn) error {
	var arguments fieldtable.Table
	if name, typed := map[queueKind]string{quorumQueue: "quorum", streamQueue: "stream"}[t.kind]; typed {
		arguments = arguments.With("x-queue-type", fieldtable.Text(name))
	}
	if t.exchange != "" {
		exchange := &amqpwire.ExchangeDeclare{Exchange: t.exchange, Type: t.exchangeType, Durable: t.durable()}
		if _, err := amqpclient.Call[*amqpwire.ExchangeDeclareOk](c, exchange); err != nil {
			return err
		}
	}
	if err := amqpclient.CallEach[*amqpwire.QueueDeclareOk](c, declareChannels, len(t.queues), func(i int) amqpwire.Method {
		return &amqpwire.QueueDeclare{Queue: t.queues[i], Durable: t.durable(), Arguments: arguments}
	}); err != nil {
		return err
	}
	return amqpclient.CallEach[*amqpwire.QueueBindOk](c, declareChannels, len(t.bindings), func(i int) amqpwire.Method {
		return &amqpwire.QueueBind{Queue: t.queues[t.bindings[i].queue], Exchange: t.exchange, RoutingKey: t.bindings[i].pattern}
	})
}

func (t *topology) delete(c *amqpclient.Conn) error {
	if t.exchange != "" {
		if _, err := amqpclient.Call[*amqpwire.ExchangeDeleteOk](c, &amqpwire.ExchangeDelete{Exchange: t.exchange}); err != nil {
			return err
		}
	}
	return amqpclient.CallEach[*amqpwire.QueueDeleteOk](c, declareChannels, len(t.queues), func(i int) amqpwire.Method {
		return &amqpwire.QueueDelete{Queue: t.queues[i]}
	})
}
