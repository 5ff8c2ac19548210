package campaign

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A manner is one way to be rude.
type manner struct {
	name    string
	clients int
	prepare func(*node)
	// storm has each client hang up and begin again. Others stay connected once they have acted.
	storm bool
	act   func(d *endpoints, client int) *caller
}

const bait = "bait" // the queue or topic that they use

var manners = []manner{
	{name: "AMQP/never reads small messages", clients: 200, prepare: backlog(5000, 20<<10), act: consumeBait},
	{name: "AMQP/never reads huge messages", clients: 40, prepare: backlog(40, 16*mib), act: consumeBait},
	{name: "AMQP/never reads what it gets", clients: 40, prepare: backlog(40, 16*mib), act: func(d *endpoints, _ int) *caller {
		return d.session().send((&amqpwire.BasicGet{Queue: bait}).Append(nil, 1))
	}},
	{name: "AMQP/never reads returns", clients: 60, act: func(d *endpoints, _ int) *caller {
		return d.session().repeat(1000, publication(&amqpwire.BasicPublish{RoutingKey: "nowhere", Mandatory: true}, 100<<10), hundredKiB())
	}},
	{name: "AMQP/never acks", clients: 20, prepare: backlog(300_000, 16), act: func(d *endpoints, i int) *caller { return consumeBait(d, i).drain() }},
	{name: "AMQP/never finishes a message", clients: 40, act: func(d *endpoints, _ int) *caller {
		return d.session().send(publication(&amqpwire.BasicPublish{}, 128*mib)).repeat(160, hundredKiB())
	}},
	{name: "AMQP/never commits", clients: 40, prepare: backlog(0, 0), act: func(d *endpoints, _ int) *caller {
		return d.session().ask(1, &amqpwire.TxSelect{}).repeat(160, publication(&amqpwire.BasicPublish{RoutingKey: bait}, 100<<10), hundredKiB())
	}},
	{name: "AMQP/opens every channel", clients: 60, act: func(d *endpoints, _ int) *caller {
		var frames []byte
		for id := range uint16(2046) {
			frames = (&amqpwire.ChannelOpen{}).Append(frames, id+2)
		}
		return d.session().send(frames)
	}},
	{name: "AMQP/nests", clients: 4, storm: true, act: func(d *endpoints, _ int) *caller {
		return d.session().ask(1, &amqpwire.QueueDeclare{Arguments: nestedTable()})
	}},
	{name: "AMQP/stalls", clients: 1000, act: func(d *endpoints, i int) *caller {
		return d.stall(d.amqp, amqpwire.ProtocolHeader+"\x01\x00\x00\x00\x00\x1f\x00", i)
	}},
	{name: "AMQP/storms", clients: 16, storm: true, act: func(d *endpoints, _ int) *caller { return d.session().ask(1, &amqpwire.QueueDeclare{Exclusive: true}) }},

	{name: "Kafka/never reads", clients: 60, prepare: topic(20), act: func(d *endpoints, _ int) *caller {
		return d.dial(d.kafka).repeat(3, kafkaFrame(&kmsg.FetchRequest{MaxBytes: 100 * mib, Topics: []kmsg.FetchRequestTopic{
			{Topic: bait, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 100 * mib}}},
		}}, 4))
	}},
	{name: "Kafka/only claims", clients: 500, act: func(d *endpoints, i int) *caller {
		return d.dial(d.kafka).send(claim([]kmsg.Key{kmsg.Produce, kmsg.Metadata}[i%2], 2*mib))
	}},
	{name: "Kafka/never finishes a request", clients: 8, act: func(d *endpoints, _ int) *caller {
		return d.dial(d.kafka).send(claim(kmsg.Produce, 100*mib)).repeat(600, hundredKiB())
	}},
	{name: "Kafka/lists without end", clients: 12, storm: true, act: func(d *endpoints, _ int) *caller {
		c := d.dial(d.kafka).send(longList())
		c.read(4)
		return c
	}},
	{name: "Kafka/inflates", clients: 8, storm: true, prepare: topic(0), act: func(d *endpoints, _ int) *caller {
		c := d.dial(d.kafka).send(swollenBatch())
		c.read(4)
		return c
	}},
	{name: "Kafka/stalls", clients: 1000, act: func(d *endpoints, i int) *caller { return d.stall(d.kafka, string(claim(kmsg.ApiVersions, 64<<10)), i) }},
	{name: "Kafka/storms", clients: 16, storm: true, act: func(d *endpoints, _ int) *caller {
		c := d.dial(d.kafka).send(kafkaFrame(&kmsg.MetadataRequest{}, 1))
		c.read(4)
		return c
	}},

	{name: "HTTP/never reads a get", clients: 12, prepare: backlog(800, mib/2), act: func(d *endpoints, _ int) *caller {
		return d.post("/api/queues/%2F/bait/get", []byte(`{"count": 10000, "ackmode": "ack_requeue_true", "encoding": "base64"}`))
	}},
	{name: "HTTP/never reads a backup", clients: 40, prepare: backlog(200, mib/2), act: func(d *endpoints, _ int) *caller {
		return d.dial(d.http).send(head("GET", "/api/usagi/backup", 0, ""))
	}},
	{name: "HTTP/never reads a tunnel", clients: 40, prepare: backlog(40, 16*mib), act: func(d *endpoints, _ int) *caller {
		return d.tunnel().ask(1, &amqpwire.BasicConsume{Queue: bait})
	}},
	{name: "HTTP/never finishes a body", clients: 25, act: func(d *endpoints, _ int) *caller {
		return d.dial(d.http).send(head("PUT", "/api/queues/%2F/bait", 20*mib, "")).repeat(190, hundredKiB())
	}},
	{name: "HTTP/never finishes a load", clients: 20, prepare: backlog(0, 0), act: func(d *endpoints, _ int) *caller {
		return d.dial(d.http).send(head("POST", "/api/usagi/queues/%2F/bait/load", 129*mib, "")).repeat(1200, hundredKiB())
	}},
	{name: "HTTP/sends huge JSON", clients: 6, storm: true, act: func(d *endpoints, i int) *caller {
		return answered(d.post([]string{"/api/exchanges/%2F/amq.direct/publish", "/api/definitions"}[i%2], hugeJSON()))
	}},
	{name: "HTTP/nests", clients: 6, storm: true, act: func(d *endpoints, _ int) *caller { return answered(d.post("/api/definitions", nestedJSON())) }},
	{name: "HTTP/sends huge forms", clients: 20, storm: true, act: func(d *endpoints, _ int) *caller { return answered(d.postForm(hugeForm())) }},
	{name: "HTTP/stalls", clients: 1500, act: func(d *endpoints, i int) *caller {
		return d.stall(d.http, "GET / HTTP/1.1\r\nX: "+strings.Repeat("x", 30<<10), i)
	}},
	{name: "HTTP/storms", clients: 16, storm: true, act: func(d *endpoints, i int) *caller {
		if i%2 == 0 {
			return d.tunnel()
		}
		return answered(d.dial(d.http).send(head("GET", "/api/overview", 0, "")))
	}},

	{name: "cluster/stalls", clients: 1000, act: func(d *endpoints, _ int) *caller { return d.bare(d.cluster).send([]byte(tlsRecord)) }},
	{name: "cluster/storms", clients: 16, storm: true, act: func(d *endpoints, _ int) *caller {
		c := d.dial(d.cluster)
		if c.err == nil {
			c.send(hundredKiB()).drain()
			c.err = nil // the port is meant to refuse it
		}
		return c
	}},
}

// tlsRecord claims 16 KiB of a handshake.
const tlsRecord = "\x16\x03\x01\x40\x00"

// stall says nothing, or breaks off within the handshake of TLS, or within that of the protocol.
func (d *endpoints) stall(address, beginning string, client int) *caller {
	switch {
	case client%3 == 0:
		return d.bare(address)
	case client%3 == 1 && d.tls != nil:
		return d.bare(address).send([]byte(tlsRecord))
	}
	return d.dial(address).send([]byte(beginning))
}

func answered(c *caller) *caller {
	c.reply()
	return c
}

func consumeBait(d *endpoints, _ int) *caller {
	return d.session().ask(1, &amqpwire.BasicConsume{Queue: bait})
}

func publication(m *amqpwire.BasicPublish, size int) []byte {
	return amqpwire.AppendContentHeader(m.Append(nil, 1), 1, size, []byte{0, 0})
}

func backlog(messages, size int) func(*node) {
	return func(n *node) {
		ch, content := n.channel(), make([]byte, size)
		_, err := ch.QueueDeclare(bait, true, false, false, false, nil)
		must(n.t, err)
		for range messages {
			must(n.t, ch.Publish("", bait, false, false, amqp.Publishing{Body: content}))
		}
		await(n.t, "the backlog is there", func() bool {
			q, err := ch.QueueDeclarePassive(bait, true, false, false, false, nil)
			must(n.t, err)
			return q.Messages == messages
		})
	}
}

func topic(records int) func(*node) {
	return func(n *node) {
		c, err := kgo.NewClient(kgo.SeedBrokers(n.kafka))
		must(n.t, err)
		defer c.Close()
		_, err = kadm.NewClient(c).CreateTopic(n.t.Context(), 1, 1, nil, bait)
		must(n.t, err)
		for i := range records {
			must(n.t, c.ProduceSync(n.t.Context(), &kgo.Record{Topic: bait, Value: body(i, mib/2)}).FirstErr())
		}
	}
}

var (
	// hundredKiB is a body frame of AMQP, and mere bulk at the other listeners.
	hundredKiB = sync.OnceValue(func() []byte { return amqpwire.AppendBody(nil, 1, make([]byte, 100<<10), 128<<10) })
	hugeForm   = sync.OnceValue(func() []byte { return []byte("name=" + strings.Repeat("x", 19*mib)) })
	nestedJSON = sync.OnceValue(func() []byte { return bytes.Repeat([]byte(`{"a":[`), 3*mib) })
	hugeJSON   = sync.OnceValue(func() []byte {
		return fmt.Appendf(nil, `{"routing_key": "", "payload": "", "payload_encoding": "string", "properties": {"headers": {"a": [%s0]}}, "queues": [%s{}]}`,
			strings.Repeat("0,", mib), strings.Repeat("{},", mib/2))
	})
	nestedTable = sync.OnceValue(func() (table fieldtable.Table) {
		for left := 15_000; left > 0; left-- {
			table = binary.BigEndian.AppendUint32(append(table, 1, 'a', 'F'), uint32(7*(left-1)))
		}
		return table
	})
	longList = sync.OnceValue(func() []byte {
		return kafkaFrame(&kmsg.MetadataRequest{Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, 500_000)}, 4)
	})
	// swollenBatch has a few KiB that inflate to 60 MiB.
	swollenBatch = sync.OnceValue(func() []byte {
		encoder, _ := zstd.NewWriter(nil) // it has no options to be wrong
		batch := kmsg.RecordBatch{Magic: 2, Attributes: 4, ProducerID: -1, NumRecords: 1, Records: encoder.EncodeAll(make([]byte, 60*mib), nil)}
		raw := batch.AppendTo(nil)
		binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
		binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
		return kafkaFrame(&kmsg.ProduceRequest{Acks: 1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: bait, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: raw}}},
		}}, 7)
	})
)
