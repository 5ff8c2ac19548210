package bench

import (
	"errors"
	"time"
)

// idleProcessor is the percentage of a core that the broker's busiest process, and so a cluster's busiest node, uses
// while its queues are idle. It is left alone for Sizes.Duration, and then measured for as long.
func (run *scenarioRun) idleProcessor() (float64, error) {
	if err := run.declare(directTopology(durableQueue, run.Queues)); err != nil {
		return 0, err
	}
	if err := run.sleep(run.Duration); err != nil {
		return 0, err
	}
	before, err := run.process.processorTimes()
	began := time.Now()
	if err := errors.Join(err, run.sleep(run.Duration)); err != nil {
		return 0, err
	}
	after, err := run.process.processorTimes()
	var most time.Duration
	for process, used := range after {
		most = max(most, used-before[process])
	}
	return 100 * most.Seconds() / time.Since(began).Seconds(), err
}
