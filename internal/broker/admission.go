package broker

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
)

// This file has the checks that come before new messages, whoever brings them. Clients of a protocol
// reach them through package session; the loader and transfers call them directly.

// LargeWrite is the size from which messages reserve their disk space first. Smaller ones cannot overshoot the alarm by much.
const LargeWrite = 512 << 10

// ObstacleKind says what holds a publisher up.
type ObstacleKind uint8

// The kinds of obstacle, in the order in which they are looked for.
const (
	NoLease     ObstacleKind = iota + 1 // the node's copy of the catalog may be out of date
	InAlarm                             // some node is short of memory or disk
	NoDiskSpace                         // a large write would pass the free-space limit
	NoQuorum                            // what was submitted has long been waiting for a shard's leader
)

// An Obstacle is why a publisher cannot go on yet.
type Obstacle struct {
	Kind   ObstacleKind
	Reason string // for the client
	Bytes  int    // that do not fit, with NoDiskSpace
	// Cleared is closed when the obstacle has gone. If it is nil, only polling Gone will tell.
	Cleared <-chan struct{}

	retry  func() bool // checks again, and with NoDiskSpace makes the reservation
	broker *Broker     // with NoLease, for Refuse
}

// Gone reports whether the publisher may go on. It must not be called again once it has said so.
func (o *Obstacle) Gone() bool {
	select {
	case <-o.Cleared:
		return true
	default:
		return o.retry != nil && o.retry()
	}
}

// A Wait is a caller's way of waiting. It returns nil only when the obstacle has gone, and an error to give up.
type Wait func(*Obstacle) error

// Refuse is the Wait of a caller that cannot be kept waiting. It waits only for a lease, as any request does.
func Refuse(o *Obstacle) error {
	switch o.Kind {
	case NoLease:
		return o.broker.AwaitCatalog()
	case NoDiskSpace:
		return refusal.New(refusal.Unavailable, "the disk has no room for the message")
	}
	return refusal.New(refusal.Unavailable, "publishers are blocked: the node is %s", o.Reason)
}

// AwaitLease returns once the node has every change of definitions that was finished before the call.
func (b *Broker) AwaitLease(wait Wait) error {
	if renewed := b.CheckLease(); renewed != nil {
		return wait(&Obstacle{Kind: NoLease, Reason: membership.CutOff, Cleared: renewed, broker: b})
	}
	return nil
}

// AwaitAdmission returns once the node takes new messages. The lease comes first, because a node
// that is cut off does not hear of the others' alarms.
func (b *Broker) AwaitAdmission(wait Wait) error {
	if err := b.AwaitLease(wait); err != nil {
		return err
	}
	if alarm := b.alarms.Current(); alarm != nil {
		return wait(&Obstacle{Kind: InAlarm, Reason: alarm.Reason, Cleared: alarm.Cleared})
	}
	return nil
}

// AwaitDiskSpace reserves the space for so many bytes of messages, if they are a LargeWrite. Unless it
// fails, call release once they are submitted.
func (b *Broker) AwaitDiskSpace(bytes int, wait Wait) (release func(), err error) {
	if bytes < LargeWrite {
		return func() {}, nil
	}
	reserve := func() (fits bool) {
		release, fits = b.alarms.ReserveDisk(bytes)
		return fits
	}
	if !reserve() {
		err = wait(&Obstacle{Kind: NoDiskSpace, Reason: alarms.LowOnDisk, Bytes: bytes, retry: reserve})
	}
	return release, err
}

// Admit is AwaitAdmission and then AwaitDiskSpace, for messages that have all arrived.
func (b *Broker) Admit(bytes int, wait Wait) (release func(), err error) {
	if err := b.AwaitAdmission(wait); err != nil {
		return nil, err
	}
	return b.AwaitDiskSpace(bytes, wait)
}

// AwaitQuorum waits if something that the client has submitted has been without a shard's leader for longer
// than a failover takes.
func (c *Client) AwaitQuorum(wait Wait) error {
	if outage := c.outage(); outage != nil {
		return wait(&Obstacle{Kind: NoQuorum, Reason: outage.Error(), retry: func() bool { return c.outage() == nil }})
	}
	return nil
}

func (c *Client) outage() error {
	if err := c.submitter.stuck(); refusal.Is(err, refusal.Unavailable) {
		return err
	}
	return nil
}
