package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Vhost is a namespace. In a definition, nil Metadata keeps what it has.
type Vhost struct {
	Name     string
	Metadata *VhostMetadata
	// These keep the vhost's present QueueType and Protected, whatever Metadata says.
	KeepQueueType, KeepProtection bool
	// InheritsQueueType says that the QueueType is only the default of the node that exported it. Where the default is the
	// same, the vhost goes on following that.
	InheritsQueueType bool
}

// VhostMetadata describes a vhost.
type VhostMetadata struct {
	Description string
	Tags        []string
	QueueType   string // for a declare that names none; if empty, the node's default
	Protected   bool   // from deletion
}

// DefaultQueueType is the node's, for a vhost that has none of its own.
func (c *Catalog) DefaultQueueType() string { return cmp.Or(c.options.QueueType, Classic) }

// vhost is a namespace of exchanges and queues. The default exchange is not among its exchanges:
// it has no definition and no bindings, and the Router implements it.
type vhost struct {
	name      string
	exchanges map[string]*exchange
	queues    map[string]*Queue
	streams   map[uint64]*Queue // those among the queues, by id
	grants    map[string]*grant // by user
	topics    map[topicKey]*TopicGrant
	policies  policySet
	shovels   map[string]Shovel
	metadata  VhostMetadata
	limits    Limits
	traffic   ExchangeTraffic // of the default exchange
}

// appendQueues adds the vhost's queues to a list, the hidden ones too.
func (v *vhost) appendQueues(all []*Queue) []*Queue {
	for _, x := range v.exchanges {
		if x.hidden != nil {
			all = append(all, x.hidden)
		}
	}
	return slices.AppendSeq(all, maps.Values(v.queues))
}

var standardExchanges = []ExchangeSpec{
	{Name: "amq.direct", Type: "direct", Durable: true},
	{Name: "amq.fanout", Type: "fanout", Durable: true},
	{Name: "amq.topic", Type: "topic", Durable: true},
	{Name: "amq.headers", Type: "headers", Durable: true},
	{Name: "amq.match", Type: "headers", Durable: true},
	{Name: "amq.rabbitmq.trace", Type: "topic", Durable: true, Internal: true},
}

func (p *plan) addVhost(name string) {
	p.add(true, &addVhost{name})
	for _, spec := range standardExchanges {
		p.addExchange(name, spec)
	}
}

// DeleteVhost deletes a vhost and all that is in it. Its clients lose their access for good, even
// if a vhost of the same name is added later.
func (e *Editor) DeleteVhost(name string) error {
	return e.edit(func(p *plan) error { return e.catalog.planDeleteVhost(p, name) })
}

func (c *Catalog) planDeleteVhost(p *plan, name string) error {
	v := c.state.vhosts[name]
	if v == nil {
		return noVhost(refusal.NotFound, name)
	}
	if v.metadata.Protected {
		return refusal.New(refusal.Precondition, "vhost '%s' is protected from deletion", name)
	}
	p.add(true, &deleteVhost{name})
	p.dropped = v.appendQueues(nil)
	return nil
}

func noVhost(kind refusal.Kind, name string) error {
	return refusal.New(kind, "vhost %s not found", name)
}
