package shovel

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A topic is read by one consumer for each partition, all on one channel, so that its messages are held, sent and acked as
// those of one queue are. Each is published to the destination's exchange, with a header that chooses the same partition there.

var errResized = errors.New("the topic has another number of partitions")

func (r *runner) copiesTopic() bool { return r.spec.Source.Topic != "" }

func partitionName(topic string, n int) string { return topic + "-" + strconv.Itoa(n) }

func (s *source) streamName(n int) string {
	switch from := s.runner.spec.Source; {
	case from.Topic == "":
		return from.Queue
	case s.topic.Plain:
		return from.Topic
	default:
		return partitionName(from.Topic, n)
	}
}

func (s *source) openTopic() (err error) {
	s.topic, err = s.describe(s.runner.spec.Source)
	if err != nil {
		return err
	}
	if s.topic.Partitions == 0 {
		return fmt.Errorf("topic '%s' has no partitions", s.runner.spec.Source.Topic)
	}
	if err := s.locate(s.topic.Partitions, false); err != nil {
		return err
	}
	s.queue = &amqpwire.QueueDeclareOk{Queue: s.streamName(0)}
	return s.consume(s.argumentsFor(0))
}

// otherConsumers returns the requests for all partitions but the first, which is the window's. As there, a consumer's tag ends
// in its number, counted from 1.
func (s *source) otherConsumers() (methods []amqpwire.Method) {
	for n := 1; n < len(s.readers); n++ {
		methods = append(methods, &amqpwire.BasicConsume{
			Queue: s.streamName(n), ConsumerTag: s.window.consume.ConsumerTag + "." + strconv.Itoa(n+1), NoWait: true,
			Arguments: withoutTimeout(s.argumentsFor(n)),
		})
	}
	return methods
}

// partitionOf returns the partition that a delivery from a topic is from.
func (s *source) partitionOf(d *amqpclient.Delivery) (_ int, valid bool) {
	deliver, valid := d.Method.(*amqpwire.BasicDeliver)
	if !valid {
		return 0, false
	}
	number, _ := strconv.Atoi(deliver.ConsumerTag[strings.LastIndexByte(deliver.ConsumerTag, '.')+1:])
	return number - 1, number >= 1 && number <= s.topic.Partitions
}

// ensureTopic gives the destination's topic at least as many partitions as the source's. A new one gets the source's arguments.
func (d *destination) ensureTopic(to definitions.End, source apitypes.Survey) error {
	found, err := d.describe(to)
	missing := refusedWith(err, amqpwire.NotFound, "")
	if missing && !to.Predeclared {
		found, err = apitypes.Survey{Plain: source.Plain}, nil
	}
	d.plain = found.Plain
	switch {
	case err != nil || found.Partitions >= source.Partitions:
		return err
	case to.Predeclared || found.Plain && !missing:
		return fmt.Errorf("topic '%s' has only %d of the %d partitions that the source has", to.Topic, found.Partitions, source.Partitions)
	}
	arguments := fieldtable.Table(found.Arguments)
	if found.Partitions == 0 {
		arguments = catalog.ArgumentsOfCopy(source.Arguments, to.QueueArgs)
	}
	if found.Plain {
		_, err = call[*amqpwire.QueueDeclareOk](d.endpoint, &amqpwire.QueueDeclare{Queue: to.Topic, Durable: true, Arguments: arguments})
		return err
	}
	if missing {
		_, err = call[*amqpwire.ExchangeDeclareOk](d.endpoint, &amqpwire.ExchangeDeclare{Exchange: to.Topic, Type: routing.Partitioned, Durable: true})
	}
	for n := found.Partitions; n < source.Partitions && err == nil; n++ {
		name := partitionName(to.Topic, n)
		_, err = call[*amqpwire.QueueDeclareOk](d.endpoint, &amqpwire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments})
		if err == nil {
			_, err = call[*amqpwire.QueueBindOk](d.endpoint, &amqpwire.QueueBind{Queue: name, Exchange: to.Topic, RoutingKey: strconv.Itoa(n)})
		}
	}
	return err
}
