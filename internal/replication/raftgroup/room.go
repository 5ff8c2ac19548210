package raftgroup

// Headroom is what the node can spare just now for keeping replicas in step.
type Headroom struct {
	// Memory is the weight of applied entries that each group may keep in memory for a replica that is away.
	Memory int64
	// Short says that an alarm is up or near. A replica that is away is then given up to a snapshot.
	Short bool
	// Disk is the bytes that a snapshot may take.
	Disk int64
}

// retention is the weight of applied entries that a group keeps for a replica that is away: in all, and in memory.
// During a shortage it is a few in memory, so that a change of leader costs no snapshot.
func (h *Host) retention(room Headroom) (total, resident int64) {
	resident = min(maxResident, h.cluster.Retain/2, room.Memory)
	if room.Short {
		return resident / 4, resident
	}
	// An entry in a scratch file still has its slot in memory.
	return min(h.cluster.Retain, room.Memory*entryCost/slotSize), resident
}
