package broker

import (
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker/connections"
)

// Connections lists the clients that are connected to this node.
func (b *Broker) Connections() *connections.Registry { return b.connections }

// Totals is [connections.Registry.Totals] with the churn of queues.
func (b *Broker) Totals() (map[string]counters.Counts, connections.Churn) {
	totals, churn := b.connections.Totals()
	activity := b.catalog.Activity()
	churn.QueuesCreated, churn.QueuesDeleted = activity.QueuesCreated.Load(), activity.QueuesDeleted.Load()
	churn.QueuesDeclared = activity.QueuesDeclared.Load()
	return totals, churn
}

type usageRequest struct{ Vhost, User string }

var usageCall = NewNodeCall("broker.usage", func(b *Broker, r usageRequest) connections.Usage {
	return b.connections.Usage(r.Vhost, r.User)
})

func (b *Broker) usageElsewhere(vhost, user string) (sum connections.Usage) {
	responses, _ := usageCall.AskOthers(b, usageRequest{vhost, user})
	for _, u := range responses {
		sum.OfVhost, sum.OfUser, sum.UserChannels = sum.OfVhost+u.OfVhost, sum.OfUser+u.OfUser, sum.UserChannels+u.UserChannels
	}
	return sum
}

// Register lists the client's connection; see [connections.Registry.Add].
func (c *Client) Register(handle connections.Handle) (err error) {
	c.entry, err = c.broker.connections.Add(handle, c.Access)
	if err == nil && c.broker.turnsAway(c.entry) { // only now, or else Evacuate could miss it
		c.broker.connections.Remove(c.entry)
		c.entry, err = nil, errMaintenance
	}
	if err == nil {
		c.announceOpened()
	}
	return err
}

// CountPublished adds to the node's counts of published messages.
func (c *Client) CountPublished(more *counters.Published) {
	c.broker.connections.AddPublished(c.entry, more)
}

// OpenChannel counts a channel of a registered client, unless that would pass a limit.
func (c *Client) OpenChannel(number uint16) error {
	err := c.broker.connections.OpenChannel(c.entry, c.broker.options.Name)
	if err == nil {
		c.announceChannel(number, true)
	}
	return err
}

// CloseChannel undoes an OpenChannel.
func (c *Client) CloseChannel(number uint16) {
	c.broker.connections.CloseChannel(c.entry)
	c.announceChannel(number, false)
}

// Close deletes the client's exclusive queues, and takes its connection off the list.
func (c *Client) Close() error {
	for _, q := range c.ExclusiveQueues() {
		if q.Settings().DeadLetter != nil {
			_ = c.broker.deleteUnused(q, false) // which keeps its dead letters; what fails is deleted below
		}
	}
	err := c.Access.Close()
	if c.entry != nil {
		c.announceClosed()
		c.broker.connections.Remove(c.entry)
		c.entry = nil
	}
	return err
}
