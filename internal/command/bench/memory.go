package bench

const (
	kib = 1 << 10
	mib = 1 << 20
)

// settled is the broker's resident bytes after it has been left alone for the trial's duration.
func (t *trial) settled() (float64, error) {
	if err := t.sleep(t.Duration); err != nil {
		return 0, err
	}
	return t.process.memory(residentNow)
}

func (t *trial) idleMemory() (float64, error) {
	resident, err := t.settled()
	return resident / mib, err
}

func (t *trial) connectionMemory() (float64, error) {
	before, err := t.settled()
	if err != nil {
		return 0, err
	}
	for range t.Connections {
		// The trial holds each open until it ends.
		if _, err := t.dial(t.ctx, 1, smallBuffer); err != nil {
			return 0, err
		}
	}
	after, err := t.settled()
	return (after - before) / float64(t.Connections) / kib, err
}

func (t *trial) queueMemory() (float64, error) {
	if err := t.declare(directTopology(durableQueue, t.Queues)); err != nil {
		return 0, err
	}
	return t.idleMemory()
}

func (t *trial) backlogMemory() (float64, error) {
	_, peak, err := t.peakDuring((*trial).backlog)
	return peak, err
}

// peakDuring gives, beside measure's figure, the most mebibytes that were resident meanwhile.
func (t *trial) peakDuring(measure func(*trial) (float64, error)) (figure, peak float64, err error) {
	if err := t.process.resetPeak(); err != nil {
		return 0, 0, err
	}
	figure, err = measure(t)
	if err != nil {
		return 0, 0, err
	}
	peak, err = t.process.memory(residentPeak)
	return figure, peak / mib, err
}
