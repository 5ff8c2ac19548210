package shard

// An event is a condition variable that works in a select, guarded by its owner's lock. It is free while nobody waits.
type event struct{ awaited chan struct{} }

// next returns a channel that the next broadcast closes.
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
