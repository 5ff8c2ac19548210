package node

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestTheDefaultPrefetchHoldsUntilAClientSetsItsOwn(t *testing.T) {
	for _, c := range []struct {
		global   bool
		own      int // negative for none
		received int // by two consumers, of 10 messages
	}{{false, -1, 4}, {true, -1, 2}, {false, 3, 6}, {true, 3, 6}, {false, 0, 10}} {
		s := newSite(t).start("default_consumer_prefetch = 2", fmt.Sprint("default_consumer_prefetch.global = ", c.global))
		conn, err := s.dial("guest:guest", "", amqp.Config{})
		must(t, err)
		ch, err := conn.Channel()
		must(t, err)
		if c.own >= 0 {
			must(t, ch.Qos(c.own, 0, false))
		}
		_, err = ch.QueueDeclare("paced", false, false, true, false, nil)
		must(t, err)
		for range 2 {
			_, err := ch.Consume("paced", "", false, false, false, false, nil)
			must(t, err)
		}
		for range 10 {
			must(t, ch.Publish("", "paced", false, false, amqp.Publishing{}))
		}
		q, err := ch.QueueDeclarePassive("paced", false, false, true, false, nil)
		must(t, err)
		if q.Messages != 10-c.received {
			t.Errorf("%+v leaves %d ready", c, q.Messages)
		}
	}
}
