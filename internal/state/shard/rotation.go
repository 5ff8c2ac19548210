package shard

import (
	"cmp"
	"slices"
)

// A rotation holds the consumers that can take a message, round robin: a ring for each priority, highest first. Each
// element is the consumer of its ring that is next. Consumers that are out of credit or stalled are in no ring, so they
// cost dispatch nothing.
type rotation []*Consumer

// first returns the consumer that gets the next message, or nil.
func (t rotation) first() *Consumer {
	if len(t) == 0 {
		return nil
	}
	return t[0]
}

// advance moves on to the next consumer of the highest priority.
func (t rotation) advance() { t[0] = t[0].next }

// credit is how many messages the consumers would take now, counted no further than enough.
func (t rotation) credit(enough int) (credit int) {
	for _, first := range t {
		for c := first; credit < enough; {
			if c.Prefetch == 0 {
				return enough
			}
			credit += c.Prefetch - c.unsettled
			c = c.next
			if c == first {
				break
			}
		}
	}
	return credit
}

func (t rotation) ring(priority int64) (index int, found bool) {
	return slices.BinarySearchFunc(t, priority, func(c *Consumer, p int64) int { return cmp.Compare(p, c.Priority) })
}

// add puts a consumer last among those of its priority.
func (t *rotation) add(c *Consumer) {
	i, found := t.ring(c.Priority)
	if !found {
		c.prev, c.next = c, c
		*t = slices.Insert(*t, i, c)
		return
	}
	c.next = (*t)[i]
	c.prev = c.next.prev
	c.prev.next, c.next.prev = c, c
}

func (t *rotation) remove(c *Consumer) {
	i, _ := t.ring(c.Priority)
	if c.next == c {
		*t = slices.Delete(*t, i, i+1)
	} else if (*t)[i] == c {
		(*t)[i] = c.next
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.prev, c.next = nil, nil
}
