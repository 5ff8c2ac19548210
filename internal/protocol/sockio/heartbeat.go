package sockio

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	maxSilentTicks = 4 // two whole intervals
	// probeEvery is how often Probe writes.
	probeEvery = 5 * time.Second
)

// silence counts the half intervals for which the reader has waited for the client in vain. While
// the reader is busy or blocked, the client's silence proves nothing and is not counted. Only the
// client can reset the count: the reader may break off its wait any number of times.
type silence struct {
	counting atomic.Bool
	ticks    atomic.Int32
}

func (s *silence) startCounting()       { s.counting.Store(true) }
func (s *silence) stopCounting()        { s.counting.Store(false) }
func (s *silence) reset()               { s.ticks.Store(0) }
func (s *silence) tick() (tooLong bool) { return s.counting.Load() && s.ticks.Add(1) > maxSilentTicks }

// StartHeartbeats sends a heartbeat whenever nothing else was written for half an interval, and ends the
// connection if the client is silent for two whole ones.
func (c *Conn) StartHeartbeats(interval time.Duration) {
	out := &c.Output
	out.Lock()
	defer out.Unlock()
	c.heartbeats = time.AfterFunc(interval/2, func() {
		if c.silence.tick() {
			c.Interrupt(Hangup{fmt.Errorf("missed heartbeats from the client; the timeout is %v", interval)})
		}
		out.Lock()
		defer out.Unlock()
		if c.heartbeats == nil {
			return
		}
		if !out.wrote {
			out.sendHeartbeat()
		}
		out.wrote = false
		c.heartbeats.Reset(interval / 2)
	})
}

func (c *Conn) stopHeartbeats() {
	c.Output.Lock()
	defer c.Output.Unlock()
	if c.heartbeats != nil {
		c.heartbeats.Stop()
		c.heartbeats = nil
	}
}

func (o *Output) sendHeartbeat() {
	if !o.writing {
		o.Extend(append(o.Reserve(len(o.heartbeat)), o.heartbeat...))
		o.Flush()
	}
}

// Probe sends heartbeats until stop, if none are running, for a reader that is about to stop reading. The
// client's end of file lies behind all that is not being read, so only a write can show that it has gone.
func (c *Conn) Probe() (stop func()) {
	if c.heartbeats != nil { // which only the reader sets
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(probeEvery); ; {
			select {
			case <-ticks:
				c.Output.Lock()
				c.Output.sendHeartbeat()
				c.Output.Unlock()
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}
