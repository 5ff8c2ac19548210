package amqpclient

import "fmt"

// Confirms tracks which publishes on a channel in confirm mode are outstanding. A broker may confirm out of order, and
// each such confirm counts at once, so that one slow queue does not hold up a publisher's window.
type Confirms struct {
	// Sent is the number of publishes, and so the tag of the last. The publisher advances it.
	Sent uint64

	through uint64              // every tag up to this one is confirmed
	ahead   map[uint64]struct{} // confirmed tags beyond it
}

// Unconfirmed is how many publishes await an ack or a nack.
func (c *Confirms) Unconfirmed() uint64 { return c.Sent - c.through - uint64(len(c.ahead)) }

// Oldest is the lowest tag that is unconfirmed, or else the next to be sent.
func (c *Confirms) Oldest() uint64 { return c.through + 1 }

// Confirm records a basic.ack or a basic.nack.
func (c *Confirms) Confirm(tag uint64, multiple bool) error {
	_, again := c.ahead[tag]
	switch {
	case tag > c.Sent:
		return fmt.Errorf("the broker confirmed publish %d, but only %d were sent", tag, c.Sent)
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
