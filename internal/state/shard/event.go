package shard

// An event is a condition variable that can be awaited in a select. Its owner's lock guards it. It costs nothing while
// nobody waits.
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
