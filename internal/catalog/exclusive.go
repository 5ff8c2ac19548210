package catalog

import (
	"maps"
	"slices"
)

// ExclusiveQueues lists the queues that Close would delete.
func (cl *Client) ExclusiveQueues() (queues []*Queue) {
	cl.catalog.read(func() { queues = slices.Collect(maps.Keys(cl.exclusive)) })
	return queues
}
