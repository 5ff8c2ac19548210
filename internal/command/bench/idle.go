package bench

import (
	"errors"
	"time"
)

// idleProcessor is the percentage of a core that the broker's busiest process, and so a cluster's busiest
// node, takes to keep its queues. It is left for one duration to settle, and watched for another.
func (t *trial) idleProcessor() (float64, error) {
	if err := t.declare(directTopology(durableQueue, t.Queues)); err != nil {
		return 0, err
	}
	if err := t.sleep(t.Duration); err != nil {
		return 0, err
	}
	before, err := t.process.processorTimes()
	began := time.Now()
	if err := errors.Join(err, t.sleep(t.Duration)); err != nil {
		return 0, err
	}
	after, err := t.process.processorTimes()
	var most time.Duration
	for process, used := range after {
		most = max(most, used-before[process])
	}
	return 100 * most.Seconds() / time.Since(began).Seconds(), err
}
