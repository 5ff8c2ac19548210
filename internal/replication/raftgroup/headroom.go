package raftgroup

// Headroom is what the node can spare just now for keeping replicas in step.
type Headroom struct {
	// Memory is how many bytes of applied entries each group may keep in memory for a replica that is away.
	Memory int64
	// Short says that an alarm is raised or near. A replica that is away must then make do with a snapshot.
	Short bool
	// Disk is the bytes that a snapshot may take.
	Disk int64
}

// retention returns the weight of applied entries that a group keeps for a replica that is away: in all, and in memory.
// During a shortage it still keeps a few in memory, so that a change of leader costs no snapshot.
func (h *Host) retention(headroom Headroom) (total, inMemory int64) {
	inMemory = min(maxInMemory, h.cluster.Retain/2, headroom.Memory)
	if headroom.Short {
		return inMemory / 4, inMemory
	}
	// A spilled entry still has its slot in memory.
	return min(h.cluster.Retain, headroom.Memory*entryCost/slotSize), inMemory
}
