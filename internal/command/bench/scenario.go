package bench

import (
	"fmt"
	"slices"
	"time"
)

// A Scenario is one workload, and the figure that it measures.
type Scenario struct {
	Name, About string
	// NeedsStart says that it measures or kills the broker's process.
	NeedsStart bool
	// OnlyByName keeps it out of "all", since it needs more of a broker than AMQP.
	OnlyByName bool

	unit    unit
	sizes   Sizes // the defaults; zero for those that it has no use for
	measure func(*scenarioRun) (float64, error)
	// withPeak adds a second figure: the broker's peak resident memory while it was measured.
	withPeak bool
}

// rows names the figures that a run produces, with their units.
func (s Scenario) rows() []Scenario {
	if s.withPeak {
		return []Scenario{s, {Name: s.Name + "-memory", unit: mebibytes}}
	}
	return []Scenario{s}
}

// Sizes scale the scenarios. Zero leaves each its default.
type Sizes struct {
	Duration, Stretch                       time.Duration
	Messages, Queues, Bindings, Connections int
}

// DefaultDuration is how long a scenario is timed, or a broker is left idle.
const DefaultDuration = 5 * time.Second

// DefaultStretch is how long delayed messages are watched as they fall due. It is long, so as to take
// in the work that a broker does now and then to bring distant messages nearer.
const DefaultStretch = 150 * time.Second

const (
	fanoutQueues = 20
	manyQueues   = 10_000
	backlogSize  = 1_000_000
)

var (
	timed       = Sizes{Duration: DefaultDuration}
	durableLoad = load{size: 1024, unconfirmed: 1000}
	singleLoad  = load{size: 1024, unconfirmed: 1}
)

// Scenarios lists them all, in the order in which "all" runs them.
func Scenarios() []Scenario {
	return append([]Scenario{{
		Name: "transient", About: "non-durable queue, 1 producer, 1 consumer, auto-ack, 16 B",
		unit: messageRate, sizes: timed,
		measure: oneQueuePair(transientQueue, load{size: 16}, rawClient),
	}, {
		Name: "transient-1k", About: "the same, 1 KiB",
		unit: messageRate, sizes: timed,
		measure: oneQueuePair(transientQueue, load{size: 1024}, rawClient),
	}, {
		Name: "durable", About: "quorum queue, 1 KiB, 1,000 unconfirmed, prefetch 1,000, ack per 100",
		unit: messageRate, sizes: timed,
		measure: oneQueuePair(quorumQueue, durableLoad, rawClient),
	}, {
		Name: "stream", About: "the same on a stream", OnlyByName: true,
		unit: messageRate, sizes: timed,
		measure: oneQueuePair(streamQueue, durableLoad, rawClient),
	}, {
		Name: "stock", About: "as durable, through amqp091-go",
		unit: messageRate, sizes: timed,
		measure: oneQueuePair(quorumQueue, durableLoad, libraryClient),
	}, {
		Name: "confirm1", About: "quorum queue, one unconfirmed 1 KiB message at a time",
		unit: messageRate, sizes: timed,
		measure: func(run *scenarioRun) (float64, error) {
			return run.fillRate(directTopology(quorumQueue, 1), singleLoad, 1)
		},
	}, {
		Name: "confirm1-50", About: "the same on 50 connections",
		unit: messageRate, sizes: timed,
		measure: func(run *scenarioRun) (float64, error) {
			return run.fillRate(directTopology(quorumQueue, 1), singleLoad, 50)
		},
	}, {
		Name: "fanout", About: "as durable, to 20 queues; counts deliveries",
		unit: deliveryRate, sizes: timed,
		measure: func(run *scenarioRun) (float64, error) {
			rate, err := run.pairRate(fanoutTopology(quorumQueue, fanoutQueues), durableLoad, rawClient)
			return rate * fanoutQueues, err
		},
	}, largeScenario(1), largeScenario(10), {
		Name: "topic", About: "10,000 wildcard bindings, 100 queues, 100,000 keys, transient 16 B",
		unit: messageRate, sizes: Sizes{Duration: DefaultDuration, Bindings: topicBindings},
		measure: func(run *scenarioRun) (float64, error) {
			return run.pairRate(topicTopology(run.Bindings), load{size: 16}, rawClient)
		},
	}, {
		Name: "latency", About: "transient at 10,000 a second; p99 from the intended send time",
		unit: milliseconds, sizes: timed,
		measure: (*scenarioRun).latency,
	}, {
		Name: "manyqueues", About: "confirmed persistent 128 B spread over 10,000 durable queues",
		unit: messageRate, sizes: Sizes{Duration: DefaultDuration, Queues: manyQueues},
		measure: func(run *scenarioRun) (float64, error) {
			return run.fillRate(directTopology(durableQueue, run.Queues), backlogLoad, 1)
		},
	}, {
		Name: "backlog", About: "fill one durable queue with 1M confirmed persistent 128 B",
		unit: messageRate, sizes: Sizes{Messages: backlogSize},
		measure: (*scenarioRun).backlog,
	}, {
		Name: "recover", About: "kill -9 after backlog, until the queue is whole", NeedsStart: true,
		unit: seconds, sizes: Sizes{Messages: backlogSize},
		measure: (*scenarioRun).recovery,
	}, {
		Name: "memory-idle", About: "resident memory with nothing to do", NeedsStart: true,
		unit: mebibytes, sizes: timed,
		measure: (*scenarioRun).idleMemory,
	}, {
		Name: "memory-connections", About: "what each of 5,000 idle connections adds to it", NeedsStart: true,
		unit: kibibytes, sizes: Sizes{Duration: DefaultDuration, Connections: 5000},
		measure: (*scenarioRun).connectionMemory,
	}, {
		Name: "memory-queues", About: "resident memory with 10,000 idle durable queues", NeedsStart: true,
		unit: mebibytes, sizes: Sizes{Duration: DefaultDuration, Queues: manyQueues},
		measure: (*scenarioRun).queueMemory,
	}, {
		Name: "memory-backlog", About: "its peak while filling and draining 10M messages of 128 B", NeedsStart: true,
		unit: mebibytes, sizes: Sizes{Messages: 10_000_000},
		measure: (*scenarioRun).backlogMemory,
	}, {
		Name: "idle-queues", About: "the busiest process's processor time with 10,000 idle durable queues",
		NeedsStart: true, OnlyByName: true,
		unit: coreShare, sizes: Sizes{Duration: DefaultDuration, Queues: manyQueues},
		measure: (*scenarioRun).idleProcessor,
	}, {
		Name: "delayed", About: "10M held by x-deliver-at, 10,000 due a second; p99 lateness, peak memory",
		NeedsStart: true, OnlyByName: true,
		unit: milliseconds, sizes: Sizes{Messages: 10_000_000, Stretch: DefaultStretch},
		measure: (*scenarioRun).lateness, withPeak: true,
	}}, definitionScenarios()...)
}

// oneQueuePair measures the rate of one producer and one consumer through a single queue.
func oneQueuePair(kind queueKind, l load, open client) func(*scenarioRun) (float64, error) {
	return func(run *scenarioRun) (float64, error) { return run.pairRate(directTopology(kind, 1), l, open) }
}

// scale applies to a scenario's defaults those of asked that it uses, and names the ones that differ.
func (s Sizes) scale(asked Sizes) (_ Sizes, changed []string) {
	changed = slices.Concat(
		replace(&s.Duration, asked.Duration, "duration"),
		replace(&s.Stretch, asked.Stretch, "stretch"),
		replace(&s.Messages, asked.Messages, "messages"),
		replace(&s.Queues, asked.Queues, "queues"),
		replace(&s.Bindings, asked.Bindings, "bindings"),
		replace(&s.Connections, asked.Connections, "connections"),
	)
	return s, changed
}

func replace[T int | time.Duration](size *T, asked T, flag string) []string {
	if *size == 0 || asked == 0 || asked == *size {
		return nil
	}
	*size = asked
	return []string{fmt.Sprintf("--%s %v", flag, asked)}
}

func (s Sizes) validate() error {
	switch {
	case s.Duration < 0:
		return fmt.Errorf("--duration is %v, but must be positive", s.Duration)
	case s.Stretch < 0:
		return fmt.Errorf("--stretch is %v, but must be positive", s.Stretch)
	case s.Messages < 0:
		return fmt.Errorf("--messages is %d, but must be positive", s.Messages)
	case s.Queues < 0:
		return fmt.Errorf("--queues is %d, but must be positive", s.Queues)
	case s.Connections < 0:
		return fmt.Errorf("--connections is %d, but must be positive", s.Connections)
	case s.Bindings < 0 || s.Bindings > topicBindings:
		return fmt.Errorf("--bindings is %d, but must be from 1 to %d", s.Bindings, topicBindings)
	}
	return nil
}
