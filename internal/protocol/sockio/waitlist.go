package sockio

import "container/list"

// A WaitList is consumers that wait for room, first come first served. The output lock guards all
// the lists of a connection, and their waiters.
type WaitList struct{ waiters list.List }

// A Waiter is a consumer's place in at most one WaitList.
type Waiter struct {
	// Consumer is resumed, without the output lock, when its turn has come.
	Consumer interface{ Resume() }

	list  *WaitList
	place *list.Element
}

// Len is the number of waiters.
func (l *WaitList) Len() int { return l.waiters.Len() }

// Join moves a waiter to the end of the list. One that is in this list already keeps its place.
func (l *WaitList) Join(w *Waiter) {
	if w.list != l {
		w.Leave()
		w.list, w.place = l, l.waiters.PushBack(w)
	}
}

// Waiting reports whether the waiter is in a list.
func (w *Waiter) Waiting() bool { return w.list != nil }

// Leave takes the waiter out of its list, if it is in one.
func (w *Waiter) Leave() {
	if w.list != nil {
		w.list.waiters.Remove(w.place)
		w.list, w.place = nil, nil
	}
}

// Resume resumes up to limit waiters while there is room, one at a time, so that those who would find
// none keep their places. It releases the output lock around each.
func (l *WaitList) Resume(out *Output, limit int, hasRoom func() bool) {
	for ; limit > 0 && l.Len() > 0 && hasRoom(); limit-- {
		next := l.waiters.Front().Value.(*Waiter)
		next.Leave()
		out.Unlock()
		next.Consumer.Resume()
		out.Lock()
	}
}
