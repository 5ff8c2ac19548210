package amqp

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/wire"
)

// A pulse counts the half intervals for which the reader has waited for the client in vain. While
// the reader is busy or held back, the client's silence proves nothing and is not counted.
type pulse struct{ silent atomic.Int32 }

const (
	notListening = -1
	maxSilent    = 4 // two whole intervals
)

func (p *pulse) listen() { p.silent.Store(0) }
func (p *pulse) pause()  { p.silent.Store(notListening) }

func (p *pulse) beat() {
	if n := p.silent.Load(); n > 0 {
		p.silent.CompareAndSwap(n, 0)
	}
}

func (p *pulse) missed() bool {
	n := p.silent.Load()
	return n != notListening && p.silent.CompareAndSwap(n, n+1) && n >= maxSilent
}

func (c *connection) startHeartbeats(interval time.Duration) {
	c.out.Lock()
	defer c.out.Unlock()
	c.heartbeats = time.AfterFunc(interval/2, func() {
		if c.pulse.missed() {
			c.interrupt(hangup{fmt.Errorf("missed heartbeats from the client; the timeout is %v", interval)})
		}
		c.out.Lock()
		defer c.out.Unlock()
		if c.heartbeats == nil {
			return
		}
		if !c.out.wrote && !c.out.writing {
			c.out.reserve(wire.FrameOverhead)
			c.out.tail = wire.AppendHeartbeat(c.out.tail)
			c.out.flush()
		}
		c.out.wrote = false
		c.heartbeats.Reset(interval / 2)
	})
}

func (c *connection) stopTimers() {
	c.out.Lock()
	defer c.out.Unlock()
	if c.heartbeats != nil {
		c.heartbeats.Stop()
		c.heartbeats = nil
	}
	if c.check != nil {
		c.check.Stop()
	}
}
