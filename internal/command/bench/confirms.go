package bench

import "fmt"

// confirms keeps the books of one channel in confirm mode. A broker may confirm out of order, and
// each such confirm frees a place at once, so that one slow queue does not hold up the rest.
type confirms struct {
	sent    uint64
	through uint64              // every tag up to this one is confirmed
	ahead   map[uint64]struct{} // confirmed tags beyond it
}

func (c *confirms) unconfirmed() uint64 { return c.sent - c.through - uint64(len(c.ahead)) }

// ack takes one basic.ack.
func (c *confirms) ack(tag uint64, multiple bool) error {
	_, again := c.ahead[tag]
	switch {
	case tag > c.sent:
		return fmt.Errorf("the broker confirmed publish %d, but only %d were sent", tag, c.sent)
	case !multiple && (again || tag <= c.through):
		return fmt.Errorf("the broker confirmed publish %d twice", tag)
	case !multiple && tag > c.through+1:
		if c.ahead == nil {
			c.ahead = map[uint64]struct{}{}
		}
		c.ahead[tag] = struct{}{}
		return nil
	}
	for len(c.ahead) > 0 {
		if _, found := c.ahead[c.through+1]; !found && c.through >= tag {
			break
		}
		c.through++
		delete(c.ahead, c.through)
	}
	c.through = max(c.through, tag)
	return nil
}
