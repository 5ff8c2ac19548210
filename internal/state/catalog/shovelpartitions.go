package catalog

import (
	"math"

	"github.com/usagi-mq/usagi/internal/state/routing"
)

// advancePartitions stores the progress of a topic's shovel in the partitions where that has changed.
type advancePartitions struct {
	vhost, name string
	total       uint32
	changed     []partitionProgress
}

type partitionProgress struct {
	partition uint32
	Progress
}

// partitionsSince returns the change that turns older progress into the shovel's, or nil if there is no difference.
func (s *Shovel) partitionsSince(older []Progress) *advancePartitions {
	ch := &advancePartitions{vhost: s.Vhost, name: s.Name, total: uint32(len(s.Partitions))}
	for n, progress := range s.Partitions {
		if n >= len(older) || progress != older[n] {
			ch.changed = append(ch.changed, partitionProgress{uint32(n), progress})
		}
	}
	if ch.changed == nil && len(older) == len(s.Partitions) {
		return nil
	}
	return ch
}

func (ch *advancePartitions) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	number(c, &ch.total, routing.MaxPartitions)
	count(c, &ch.changed)
	for i := range ch.changed {
		number(c, &ch.changed[i].partition, math.MaxUint32)
		c.progress(&ch.changed[i].Progress)
	}
}

func (ch *advancePartitions) apply(s *state) {
	shovel, found := s.shovel(ch.vhost, ch.name)
	if !found {
		return
	}
	partitions := make([]Progress, ch.total) // readers may hold the old ones
	copy(partitions, shovel.Partitions)
	for _, changed := range ch.changed {
		if changed.partition < ch.total {
			partitions[changed.partition] = changed.Progress
		}
	}
	shovel.Partitions = partitions
	s.vhosts[ch.vhost].shovels[ch.name] = shovel
}
