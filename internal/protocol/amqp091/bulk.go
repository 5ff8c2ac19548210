package amqp091

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
)

// bulk is the claims of a connection's output. The output's lock guards it.
type bulk struct {
	unwritten []claimed
	waiting   line // consumers whose next message has found no room
	review    *time.Timer
}

type claimed struct {
	*bufferquota.Reservation
	until uint64 // the output's total at which it has been written, but for small frames before it
}

// claim finds room for so many bytes that are about to be appended to the output.
func (c *connection) claim(bytes int) bool {
	c.releaseWritten()
	granted := c.server.broker.BufferQuota().Try(bytes, c.holder())
	c.keep(granted, bytes)
	return granted != nil
}

// claimForGet waits for room if a queue's messages are large, since a get cannot be declined once its
// size is known. It is the reader's, without the lock.
func (c *connection) claimForGet(queue string) (*bufferquota.Reservation, error) {
	if size := c.client.MeanSize(queue); size >= bufferquota.Bulk {
		return c.server.broker.BufferQuota().Await(c.life, size, c.holder())
	}
	return nil, nil
}

// keep has a claim, if there is one, released once so many more bytes are written.
func (c *connection) keep(granted *bufferquota.Reservation, bytes int) {
	b := &c.bulk
	if b.review == nil {
		b.review = time.AfterFunc(bufferquota.BulkReview, c.reviewBulk)
	}
	if granted == nil {
		return
	}
	from := c.out.total
	if len(b.unwritten) > 0 {
		from = b.unwritten[len(b.unwritten)-1].until
	}
	b.unwritten = append(b.unwritten, claimed{granted, from + uint64(bytes)})
}

func (c *connection) holder() bufferquota.Holder {
	return bufferquota.Holder{Timeout: bufferquota.BulkTimeout, Evict: func() { c.interrupt(hangup{bufferquota.ErrEvicted}) }}
}

func (c *connection) releaseWritten() {
	b, idle := &c.bulk, !c.out.writing && c.out.size() == 0
	written := slices.IndexFunc(b.unwritten, func(m claimed) bool { return m.until > c.out.total && !idle })
	if written < 0 {
		written = len(b.unwritten)
	}
	for _, m := range b.unwritten[:written] {
		m.Release()
	}
	b.unwritten = b.unwritten[written:]
}

// reviewBulk runs for as long as there is a claim or a want of one, even after the connection's end.
func (c *connection) reviewBulk() {
	c.out.Lock()
	defer c.out.Unlock()
	b := &c.bulk
	c.releaseWritten()
	b.waiting.resume(&c.out, b.waiting.waiting.Len(), func() bool { return true }) // each asks for room, and may come back
	if len(b.unwritten) > 0 || !b.waiting.empty() {
		b.review.Reset(bufferquota.BulkReview)
	} else {
		b.review = nil
	}
}
