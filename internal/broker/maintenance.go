package broker

import (
	"context"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/connections"
)

// maintenanceReason is what RabbitMQ tells the clients that it closes.
const maintenanceReason = "Node was put into maintenance mode"

var errMaintenance = refusal.New(refusal.NotAllowed, "connection refused: the node is under maintenance")

// UnderMaintenance says whether the node turns clients away.
func (b *Broker) UnderMaintenance() bool { return b.maintenance.Load() }

// SetMaintenance has the node refuse new clients and give up what it leads, or undoes that. It is not stored.
func (b *Broker) SetMaintenance(on bool) {
	b.maintenance.Store(on)
	if b.cluster != nil {
		b.cluster.SetMaintenance(on)
	}
}

// Evacuate waits until a node under maintenance has handed over what it leads, and then closes its clients and waits for them
// to be gone. As at a stop, the durable auto-delete queues of their consumers are kept.
func (b *Broker) Evacuate(ctx context.Context) (err error) {
	if b.cluster != nil {
		err = b.cluster.AwaitHandOver()
	}
	clients := slices.DeleteFunc(b.connections.List(), func(e *connections.Entry) bool { return !b.turnsAway(e) })
	for _, e := range clients {
		e.Close(maintenanceReason)
	}
	for _, e := range clients {
		select {
		case <-e.Gone:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// turnsAway spares what has not come over the network: the node's own shovels, and its owner's commands.
func (b *Broker) turnsAway(e *connections.Entry) bool {
	return b.UnderMaintenance() && e.Describe().Remote != nil
}

// stayingCall returns the node's name if it is ready and is not about to stop, and otherwise nothing.
var stayingCall = NewNodeCall("broker.staying", func(b *Broker, _ bool) string {
	if b.draining.Load() || b.UnderMaintenance() || b.cluster.Unready() != "" {
		return ""
	}
	return b.options.Name
})

// OthersStaying names the other nodes that can be relied on if this one stops. It asks them, since its view would for a moment
// still show one that has just been stopped.
func (b *Broker) OthersStaying() []string {
	names, _ := stayingCall.AskOthers(b, true)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
