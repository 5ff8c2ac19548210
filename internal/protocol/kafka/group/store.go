package group

import (
	"bytes"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A Store keeps groups through a restart or a failover. Stores are compared: a group in memory is dropped,
// and loaded again, once its store is another. Load and Save are called under the coordinator's lock.
type Store interface {
	// Load returns what was last saved, or nil.
	Load(group string) []byte
	// Save does not wait for the disk. A nil state removes the group.
	Save(group string, state []byte)
	// Sync returns once all that has been saved is on disk.
	Sync() error
}

// lookUp returns a group from memory or from its store, or else a new classic one, which exists once it has a member.
func (c *Coordinator) lookUp(name string) (group, error) {
	store, err := c.storeOf(name)
	if g := c.groups[name]; g != nil {
		if err == nil && g.common().store == store {
			return g, nil
		}
		g.unload()
	}
	if err != nil {
		return nil, err
	}
	if state := store.Load(name); state != nil {
		if g, err := c.restore(name, store, state); err == nil {
			return g, nil
		}
		store.Save(name, nil) // its members join anew
	}
	return newClassicGroup(c, name, store), nil
}

func (c *Coordinator) restore(name string, store Store, state []byte) (group, error) {
	var g group = newClassicGroup(c, name, store)
	if bytes.HasPrefix(state, []byte{consumerTag}) {
		g = newConsumerGroup(c, name, store)
	}
	return g, g.restore(state)
}

// Review loads those of some stored groups that are this coordinator's, so that members who never come back
// time out. It unloads the groups that have become another's.
func (c *Coordinator) Review(stored []string) {
	c.mu.Lock()
	names := slices.AppendSeq(slices.Clone(stored), maps.Keys(c.groups))
	c.mu.Unlock()
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.mu.Lock()
		_, _ = c.lookUp(name) // it fails for a group that is another's
		c.mu.Unlock()
	}
}

// Adopt takes over a group from another store, unless it has members here, and returns once it is on disk.
func (c *Coordinator) Adopt(name string, state []byte) error {
	c.mu.Lock()
	g, err := c.lookUp(name)
	if err == nil && g.size() == 0 {
		if _, err := c.restore(name, g.common().store, state); err == nil {
			g.common().store.Save(name, state)
		}
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return g.common().store.Sync()
}

func appendTexts(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = record.AppendBytes(b, text)
	}
	return b
}

func appendList(b []byte, texts []string) []byte {
	return appendTexts(record.AppendUint(b, uint64(len(texts))), texts...)
}

func readList(fields *record.Reader) (texts []string) {
	for range fields.Count() {
		texts = append(texts, fields.Text())
	}
	return texts
}
