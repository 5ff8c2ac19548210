package bench

import "time"

const (
	kib = 1 << 10
	mib = 1 << 20
)

// memoryAtRest is the broker's resident bytes after it has been left alone for Sizes.Duration.
func (run *scenarioRun) memoryAtRest() (float64, error) {
	if err := run.sleep(run.Duration); err != nil {
		return 0, err
	}
	return run.process.memory(residentNow)
}

func (run *scenarioRun) idleMemory() (float64, error) {
	resident, err := run.memoryAtRest()
	return resident / mib, err
}

func (run *scenarioRun) connectionMemory() (float64, error) {
	before, err := run.memoryAtRest()
	if err != nil {
		return 0, err
	}
	for range run.Connections {
		// Each stays open until the run's context ends.
		if _, err := run.dial(run.ctx, 1, smallBuffer); err != nil {
			return 0, err
		}
	}
	after, err := run.memoryAtRest()
	return (after - before) / float64(run.Connections) / kib, err
}

func (run *scenarioRun) queueMemory() (float64, error) {
	if err := run.declare(directTopology(durableQueue, run.Queues)); err != nil {
		return 0, err
	}
	return run.idleMemory()
}

func (run *scenarioRun) backlogMemory() (float64, error) {
	_, peak, err := run.peakDuring((*scenarioRun).backlog)
	return peak, err
}

// peakDuring returns measure's figure, and the most mebibytes that were resident meanwhile.
func (run *scenarioRun) peakDuring(measure func(*scenarioRun) (float64, error)) (figure, peak float64, err error) {
	if err := run.process.resetPeak(); err != nil {
		return 0, 0, err
	}
	figure, err = measure(run)
	if err != nil {
		return 0, 0, err
	}
	peak, err = run.process.memory(residentPeak)
	return figure, peak / mib, err
}

// idleProcessor is the percentage of a core that the broker's busiest process, and so a cluster's busiest node, uses
// while its queues are idle. It is left alone for Sizes.Duration, and then measured for as long.
func (run *scenarioRun) idleProcessor() (float64, error) {
	if err := run.declare(directTopology(durableQueue, run.Queues)); err != nil {
		return 0, err
	}
	if err := run.sleep(run.Duration); err != nil {
		return 0, err
	}
	began := time.Now()
	used, err := run.process.processorTimesDuring(func() error { return run.sleep(run.Duration) })
	var most time.Duration
	for _, one := range used {
		most = max(most, one)
	}
	return 100 * most.Seconds() / time.Since(began).Seconds(), err
}

// processorTimeDuring is what all of the broker's processes, and so all of a cluster's nodes, use while work runs. The
// kernel reports each process's time in steps of 10 ms.
func (run *scenarioRun) processorTimeDuring(work func() error) (total time.Duration, _ error) {
	used, err := run.process.processorTimesDuring(work)
	for _, one := range used {
		total += one
	}
	return total, err
}
