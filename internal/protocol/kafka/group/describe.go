package group

import (
	"maps"
	"slices"
)

// The kinds of group and of member, by the protocol that they speak. These are Kafka's names.
const (
	Classic  = "classic"
	Consumer = "consumer"
)

// Empty is the state of a group that has no member.
const Empty = "Empty"

// ConsumerType is the protocol type of the groups that read topics, as opposed to those that share out other work.
const ConsumerType = "consumer"

// Description is a group as it is now.
type Description struct {
	Kind, State, Type string
	// Protocol is the name of the assignor, and Epoch the generation of a classic group.
	Protocol string
	Epoch    int32
	// Topics are, in order, those that its members read. For an empty group they are some of those that the last one read.
	Topics  []string
	Size    int
	Members []Member
}

// Member describes a member.
type Member struct {
	Identity
	Kind, Client, Host string
	// Metadata and Assignment are in the form of the classic protocol, in a group of either kind.
	Metadata, Assignment []byte

	// These are set only in a group of the kind Consumer.
	Subscription
	Rack             string
	Epoch            int32
	Assigned, Target []TopicPartitions
}

// Describe returns a group with its members.
func (c *Coordinator) Describe(name string) (_ Description, found bool) {
	return c.describe(name, true)
}

// Summarise is Describe without the members.
func (c *Coordinator) Summarise(name string) (_ Description, found bool) {
	return c.describe(name, false)
}

func (c *Coordinator) describe(name string, withMembers bool) (d Description, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	if err != nil {
		return d, false
	}
	if g.size() == 0 {
		return c.describeEmpty(name, g.common().store)
	}
	d = g.describe(withMembers)
	d.Topics, d.Size = slices.Sorted(maps.Keys(g.common().topics)), g.size()
	return d, true
}

// Names lists, in order, the groups that are in memory, with the empty ones.
func (c *Coordinator) Names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expireEmpty()
	names := slices.AppendSeq(c.empty.Keys(), maps.Keys(c.groups))
	slices.Sort(names)
	return slices.Compact(names)
}

// Topics lists, in order, those that any of a group's members reads.
func (c *Coordinator) Topics(name string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g, err := c.lookUp(name); err == nil {
		return slices.Sorted(maps.Keys(g.common().topics))
	}
	return nil
}
