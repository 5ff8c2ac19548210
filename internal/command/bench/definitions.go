package bench

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// These scenarios send no messages: they measure changes of definitions. Each client waits for a reply before its next request.

const (
	churnConnections = 50
	stormClients     = 1000
	stormBindings    = 5
	topicExchange    = "amq.topic"
)

var roundRate = unit{name: "rounds/s", rate: true}

func definitionScenarios() []Scenario {
	churning := Sizes{Duration: DefaultDuration, Connections: churnConnections}
	return []Scenario{{
		Name: "churn-durable", About: "50 connections each declare a durable queue, bind it and delete it",
		unit: roundRate, sizes: churning,
		measure: func(run *scenarioRun) (float64, error) { return run.churnRate(amqpwire.QueueDeclare{Durable: true}) },
	}, {
		Name: "churn-exclusive", About: "the same with exclusive queues",
		unit: roundRate, sizes: churning,
		measure: func(run *scenarioRun) (float64, error) { return run.churnRate(amqpwire.QueueDeclare{Exclusive: true}) },
	}, {
		Name: "storm", About: "1,000 clients connect and bind an exclusive queue five times; processor time", NeedsStart: true,
		unit: milliseconds, sizes: Sizes{Connections: stormClients},
		measure: (*scenarioRun).stormCost,
	}}
}

// churnRate counts the rounds in which a queue of a kind is declared, bound and deleted. Each has a name of its own.
func (run *scenarioRun) churnRate(kind amqpwire.QueueDeclare) (float64, error) {
	prefix := "bench-" + rand.Text()[:8] + "-"
	inUse := slices.Repeat([]string{prefix}, run.Connections) // the last queue of each connection
	if kind.Durable {
		run.topology = &topology{name: prefix, queues: inUse} // so that a failure leaves none behind
	}
	var rounds atomic.Int64
	var end time.Time
	var clients []func() error
	for i := range inUse {
		c, err := run.dial(run.ctx, 1, smallBuffer)
		if err != nil {
			return 0, err
		}
		clients = append(clients, func() error {
			for declare, more := kind, true; more; more = time.Now().Before(end) {
				declare.Queue = prefix + strconv.FormatInt(rounds.Add(1), 10)
				inUse[i] = declare.Queue
				if err := declareAndBind(c, &declare, declare.Queue); err != nil {
					return err
				}
				if _, err := amqpclient.Call[*amqpwire.QueueDeleteOk](c, &amqpwire.QueueDelete{Queue: declare.Queue}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	end = time.Now().Add(run.Duration / 5) // to warm up
	if _, err := run.concurrently(clients...); err != nil {
		return 0, err
	}
	before := rounds.Load()
	end = time.Now().Add(run.Duration)
	took, err := run.concurrently(clients...)
	return float64(rounds.Load()-before) / took.Seconds(), err
}

// stormCost is the broker's processor time, in milliseconds, for each of many clients that arrive at once, as after an outage.
func (run *scenarioRun) stormCost() (float64, error) {
	var clients []func() error
	for i := range run.Connections {
		var keys []string
		for k := range stormBindings {
			keys = append(keys, fmt.Sprintf("client.%d.%d", i, k))
		}
		clients = append(clients, func() error {
			c, err := run.dial(run.ctx, 1, smallBuffer) // it stays open until the run's context ends
			if err != nil {
				return err
			}
			return declareAndBind(c, &amqpwire.QueueDeclare{Exclusive: true}, keys...)
		})
	}
	if err := run.sleep(time.Second); err != nil { // so that the end of the broker's start is not counted
		return 0, err
	}
	used, err := run.processorTimeDuring(func() error {
		_, err := run.concurrently(clients...)
		return err
	})
	return used.Seconds() * 1000 / float64(run.Connections), err
}

var errQueueNotNew = errors.New("a new queue has messages or consumers")

func declareAndBind(c *amqpclient.Conn, declare *amqpwire.QueueDeclare, keys ...string) error {
	declared, err := amqpclient.Call[*amqpwire.QueueDeclareOk](c, declare)
	if err != nil {
		return err
	}
	if declared.MessageCount != 0 || declared.ConsumerCount != 0 {
		return errQueueNotNew
	}
	for _, key := range keys {
		bind := &amqpwire.QueueBind{Queue: declared.Queue, Exchange: topicExchange, RoutingKey: key}
		if _, err := amqpclient.Call[*amqpwire.QueueBindOk](c, bind); err != nil {
			return err
		}
	}
	return nil
}
