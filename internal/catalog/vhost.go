package catalog

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/refusal"
)

// vhost is a namespace of exchanges and queues. The default exchange is not among its exchanges:
// it has no definition and no bindings, and the Router stands in for it.
type vhost struct {
	name      string
	exchanges map[string]*exchange
	queues    map[string]*Queue
	grants    map[string]*grant // by user
}

// appendQueues adds the vhost's queues to a list, the hidden ones too.
func (v *vhost) appendQueues(all []*Queue) []*Queue {
	for _, x := range v.exchanges {
		if x.delayed != nil {
			all = append(all, x.delayed)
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

// Seed gives a new node a vhost, and an administrator who may do anything in it. It does so once
// in the node's life, so that what an operator deletes stays deleted.
func (c *Catalog) Seed(vhost, user, password string) error {
	if err := checkName("vhost", vhost); err != nil {
		return err
	}
	u, err := newUser(user, password, []string{administratorTag})
	if err != nil {
		return err
	}
	return c.mutate(func(p *plan) error {
		if !c.state.seeded {
			p.addVhost(vhost)
			all := Permissions{Configure: everything, Write: everything, Read: everything}
			p.add(true, &putUser{u}, &setPermissions{vhost, user, all}, new(markSeeded))
		}
		return nil
	})
}

// AddVhost creates a vhost with the standard exchanges, unless it exists.
func (c *Catalog) AddVhost(name string) error {
	if err := checkName("vhost", name); err != nil {
		return err
	}
	return c.mutate(func(p *plan) error {
		if c.state.vhosts[name] == nil {
			p.addVhost(name)
		}
		return nil
	})
}

func (p *plan) addVhost(name string) {
	p.add(true, &addVhost{name})
	for _, spec := range standardExchanges {
		p.add(true, &addExchange{vhost: name, ExchangeSpec: spec})
	}
}

// DeleteVhost deletes a vhost and all that is in it. Its clients lose their access for good, even
// if a vhost of the same name is added later.
func (c *Catalog) DeleteVhost(name string) error {
	return c.mutate(func(p *plan) error {
		v := c.state.vhosts[name]
		if v == nil {
			return noVhost(refusal.NotFound, name)
		}
		p.add(true, &deleteVhost{name})
		p.dropped = v.appendQueues(nil)
		return nil
	})
}

func noVhost(kind refusal.Kind, name string) error {
	return refusal.New(kind, "vhost %s not found", name)
}
