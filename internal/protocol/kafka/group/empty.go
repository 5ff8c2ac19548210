package group

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// A group whose last member has gone is remembered for a while, in memory only. Beyond that it exists only if it has
// offsets. Kafka too removes an empty group that has none, at a check that comes every ten minutes.
const (
	emptyRetention = 10 * time.Minute
	maxEmptyGroups = 10_000
	// These bound what is kept of each.
	maxEmptyTopics, maxEmptyText = 8, 255
)

type emptyGroup struct {
	Description
	store Store
	since time.Time
}

// end removes a group whose last members are going.
func (c *Coordinator) end(g group) {
	b, last := g.common(), g.describe(false)
	empty := Description{Kind: last.Kind, State: Empty, Type: last.Type[:min(len(last.Type), maxEmptyText)], Epoch: last.Epoch}
	empty.Type = strings.Clone(empty.Type)
	for _, topic := range slices.Sorted(maps.Keys(b.topics)) {
		if len(topic) <= maxEmptyText && len(empty.Topics) < maxEmptyTopics {
			empty.Topics = append(empty.Topics, topic)
		}
	}
	g.unload()
	b.store.Save(b.name, nil)
	c.empty.Add(b.name, emptyGroup{empty, b.store, time.Now()})
}

func (c *Coordinator) expireEmpty() {
	for {
		_, oldest, found := c.empty.GetOldest()
		if !found || time.Since(oldest.since) < emptyRetention {
			return
		}
		c.empty.RemoveOldest()
	}
}

// describeEmpty passes over what is left from an earlier store, since another node may have deleted the group meanwhile.
func (c *Coordinator) describeEmpty(name string, store Store) (_ Description, found bool) {
	c.expireEmpty()
	if empty, found := c.empty.Peek(name); found && empty.store == store {
		return empty.Description, true
	}
	return Description{}, false
}

// Forget deletes a group that is empty.
func (c *Coordinator) Forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.empty.Remove(name)
}
