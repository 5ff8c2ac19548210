package sockio

import (
	"fmt"
	"time"
)

const (
	maxSilentTicks = 4 // a tick is half a heartbeat interval
	// probeEvery is how often Probe writes.
	probeEvery = 5 * time.Second
)

// StartHeartbeats sends a heartbeat whenever nothing else was written for half an interval, and ends the
// connection if the client is silent for two whole ones.
func (c *Conn) StartHeartbeats(interval time.Duration) {
	out := &c.Output
	c.startHeartbeatTimer(interval/2, func() {
		if c.awaitingClient.Load() && c.silentTicks.Add(1) > maxSilentTicks {
			c.Interrupt(Hangup{fmt.Errorf("missed heartbeats from the client; the timeout is %v", interval)})
		}
		if !out.wrote {
			out.sendHeartbeat()
		}
		out.wrote = false
	})
}

// Probe sends heartbeats until stop, if none are running, for a reader that is about to stop reading. The
// client's end of file lies behind all that is not being read, so only a write can show that it has gone.
func (c *Conn) Probe() (stop func()) {
	if c.heartbeats != nil { // which only the reader sets
		return func() {}
	}
	c.startHeartbeatTimer(probeEvery, c.Output.sendHeartbeat)
	return c.stopHeartbeats
}

// startHeartbeatTimer calls tick under the output lock, once in each period, until stopHeartbeats.
func (c *Conn) startHeartbeatTimer(period time.Duration, tick func()) {
	c.Output.Lock()
	defer c.Output.Unlock()
	c.heartbeats = time.AfterFunc(period, func() {
		c.Output.Lock()
		defer c.Output.Unlock()
		if c.heartbeats != nil {
			tick()
			c.heartbeats.Reset(period)
		}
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
