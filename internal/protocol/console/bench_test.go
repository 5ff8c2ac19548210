package console_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// BenchmarkPages reads pages over loopback from a node with 10,000 queues, each with a binding and a message.
func BenchmarkPages(b *testing.B) {
	const queues = 10_000
	s := start(b)
	var declared, bound []string
	for i := range queues {
		declared = append(declared, fmt.Sprintf(`{"name":"q%d","vhost":"/","durable":true}`, i))
		bound = append(bound, fmt.Sprintf(`{"source":"amq.topic","vhost":"/","destination":"q%d","destination_type":"queue","routing_key":"k%[1]d.#"}`, i))
	}
	s.api(`POST definitions {"queues":[` + strings.Join(declared, ",") + `],"bindings":[` + strings.Join(bound, ",") + `]}`)
	ch := s.dial("/", "filler")
	for i := range queues {
		must(b, ch.Publish("amq.topic", fmt.Sprint("k", i), false, false, amqp.Publishing{Body: []byte("{}")}))
	}
	eventually(b, "the messages arrive", func() bool { return s.length(fmt.Sprint("q", queues-1)) == 1 })
	s.api(`PUT policies/%2F/roomy {"pattern":"^q","priority":1,"definition":{"max-length":9}}`, `PUT policies/%2F/tight {"pattern":"^q","definition":{"max-length":0}}`)
	s.timePages(b,
		"./", "doctor", "queues", "queues?sort=oldest_ready_at&page=100", "queues?filter=99", "queue?name=q5000", "messages?name=q5000",
		"policies", "delete-policy?name=roomy", "exchange?name=amq.topic", "map", "map?queue=q5000", "explain?exchange=amq.topic&key=k5000", "explain?exchange=amq.topic&key=none",
	)
}

// BenchmarkTopicPages has one topic of 10,000 partitions, and three groups with an offset in each.
func BenchmarkTopicPages(b *testing.B) {
	s := start(b)
	s.api(`POST usagi/topics/%2F/t {"partitions":10000}`)
	for _, group := range []string{"a", "b", "c"} {
		s.commit(group, "t", make([]int64, 10_000)...)
	}
	s.timePages(b, "topics", "topic?name=t", "topic?name=t&group=b&part_sort=-lag&part_page=500", "exchange?name=t", "queue?name=t-5000")
}

func (s site) timePages(b *testing.B, addresses ...string) {
	v := s.logIn("guest")
	for _, address := range addresses {
		b.Run(strings.Replace(address, "./", "overview", 1), func(b *testing.B) {
			var size int
			for v.TB = b; b.Loop(); {
				size = len(v.get(address).is(200).html)
			}
			b.ReportMetric(float64(size), "B/page")
		})
	}
}
