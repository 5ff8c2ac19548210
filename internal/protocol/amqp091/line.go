package amqp091

import "container/list"

// A line is consumers that wait for room, first come first served. A consumer is in at most one.
// The output's lock guards every line of a connection.
type line struct{ waiting list.List }

func (l *line) empty() bool { return l.waiting.Len() == 0 }

// join lets a consumer that is in the line already keep its place.
func (l *line) join(c *consumer) {
	if c.line != l {
		c.leaveLine()
		c.line, c.place = l, l.waiting.PushBack(c)
	}
}

func (c *consumer) leaveLine() {
	if c.line != nil {
		c.line.waiting.Remove(c.place)
		c.line, c.place = nil, nil
	}
}

// resume gives up to so many turns while there is room, one at a time, so that those who find none keep
// their places. It lets go of the output's lock meanwhile.
func (l *line) resume(out *output, turns int, room func() bool) {
	for ; turns > 0 && !l.empty() && room(); turns-- {
		next := l.waiting.Front().Value.(*consumer)
		next.leaveLine()
		out.Unlock()
		next.handle.Resume()
		out.Lock()
	}
}
