package amqp091

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A pulse counts the half intervals for which the reader has waited for the client in vain. While
// the reader is busy or held back, the client's silence proves nothing and is not counted. Only the
// client can reset the count: the reader may break off its wait any number of times.
type pulse struct {
	listening atomic.Bool
	silent    atomic.Int32
}

const maxSilent = 4 // two whole intervals

func (p *pulse) listen()      { p.listening.Store(true) }
func (p *pulse) pause()       { p.listening.Store(false) }
func (p *pulse) beat()        { p.silent.Store(0) }
func (p *pulse) missed() bool { return p.listening.Load() && p.silent.Add(1) > maxSilent }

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
		if !c.out.wrote {
			c.sendHeartbeat()
		}
		c.out.wrote = false
		c.heartbeats.Reset(interval / 2)
	})
}

// sendHeartbeat needs the output's lock.
func (c *connection) sendHeartbeat() {
	if !c.out.writing {
		c.out.reserve(amqpwire.FrameOverhead)
		c.out.tail = amqpwire.AppendHeartbeat(c.out.tail)
		c.out.flush()
	}
}

// probe sends heartbeats to a blocked client that asked for none. Its end of file lies behind all
// that is not being read, so only a write can show that it has gone.
func (c *connection) probe() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(probeEvery); ; {
			select {
			case <-ticks:
				c.out.Lock()
				c.sendHeartbeat()
				c.out.Unlock()
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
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
