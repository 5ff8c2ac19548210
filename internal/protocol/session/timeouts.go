package session

import "time"

const (
	// minRecheck keeps a client whose acks are all just in time from having its ledgers searched without pause.
	minRecheck = 100 * time.Millisecond
	// maxRecheck is the most that may pass between endOverdue's two looks. More shows that the reader was held up again.
	maxRecheck = time.Second
)

// timeouts is a session's one timer for consumer timeouts, set for its earliest deadline. When that fires
// the reader looks through the ledgers, since only it may end deliveries. The output lock guards it.
type timeouts struct {
	timer *time.Timer
	next  time.Duration // from the session's opening; zero if the timer is not set
}

// checkAtLocked wakes the reader for endOverdue at a deadline, unless the timer is set for sooner.
func (s *Session) checkAtLocked(deadline time.Duration) {
	t := &s.timeouts
	if t.next != 0 && t.next <= deadline {
		return
	}
	t.next = deadline
	if wait := deadline - time.Since(s.opened); t.timer == nil {
		t.timer = time.AfterFunc(wait, s.conn.Wake)
	} else {
		t.timer.Reset(wait)
	}
}

func (s *Session) stopTimeouts() {
	s.out.Lock()
	defer s.out.Unlock()
	if s.timeouts.timer != nil {
		s.timeouts.timer.Stop()
	}
}

// endOverdue has the protocol end each Deliveries that has held one for too long. It looks twice, since an ack
// that came in time may lie unread, and waits if the broker has itself just held the client up.
func (s *Session) endOverdue() error {
	now := time.Since(s.opened)
	overdue := map[*Deliveries]time.Duration{}
	s.out.Lock()
	s.timeouts.next = 0
	for _, d := range s.deliveries {
		switch first := d.unsettled.firstDue(); {
		case first == nil:
		case first.deadline() <= d.overdueAt && now-d.overdueAt <= maxRecheck && !s.HeldUpLately():
			overdue[d] = first.timeout
		case first.deadline() <= now:
			d.overdueAt = now
			s.checkAtLocked(now + minRecheck)
		default:
			s.checkAtLocked(max(first.deadline(), now+minRecheck))
		}
	}
	s.out.Unlock()
	for d, timeout := range overdue {
		if err := s.protocol.TimedOut(d, timeout); err != nil {
			return err
		}
	}
	return nil
}
