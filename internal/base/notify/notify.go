// Package notify wakes goroutines without waiting for them.
package notify

// Signal leaves a wake-up in a channel that has room for one. If one is there already, the two are merged.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// An Event is a condition variable that works in a select. Its owner's lock guards it. The zero Event is ready for use, and
// costs nothing while nobody waits.
type Event struct{ awaited chan struct{} }

// Next returns a channel that the next Broadcast closes.
func (e *Event) Next() <-chan struct{} {
	if e.awaited == nil {
		e.awaited = make(chan struct{})
	}
	return e.awaited
}

// Broadcast wakes all who have called Next since the last Broadcast.
func (e *Event) Broadcast() {
	if e.awaited != nil {
		close(e.awaited)
		e.awaited = nil
	}
}
