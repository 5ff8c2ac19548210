package alarms

// An alarm looks at the disk that is already used. These look at what is about to be, where a single step is large
// enough to overshoot it. Messages count twice, since they are written to the log and then to a pack.

// ReserveDisk sets aside the space for so many bytes of messages, unless
// that would pass the free-space limit. An entry that did not fit would hold up the log, and with
// it the acks that could free the disk. Call release once the messages are submitted.
func (m *Monitor) ReserveDisk(bytes int) (release func(), ok bool) {
	needed := 2 * int64(bytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checkDiskLocked()
	if m.spareDisk.Load() < needed {
		return nil, false
	}
	m.reserved.Add(needed)
	return func() { m.reserved.Add(-needed) }, true
}

// SpendDisk notes bytes on their way to the disk, so that a crowd of publishers meets the alarm
// without waiting for its next check.
func (m *Monitor) SpendDisk(bytes int) {
	if spent := 2 * int64(bytes); spent > 0 && m.spareDisk.Add(-spent) < 0 && m.current.Load() == nil {
		m.Check()
	}
}
