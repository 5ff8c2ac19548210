package shard

// An event is something that any number may wait for, away from the lock that guards it. It costs
// nothing while nobody does.
type event struct{ awaited chan struct{} }

// next is closed when the event next happens.
func (e *event) next() <-chan struct{} {
	if e.awaited == nil {
		e.awaited = make(chan struct{})
	}
	return e.awaited
}

func (e *event) broadcast() {
	if e.awaited != nil {
		close(e.awaited)
		e.awaited = nil
	}
}
