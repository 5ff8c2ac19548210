package raftgroup

// Machine is the state of one group.
type Machine interface {
	// Restore loads the state of the last checkpoint, whose last entry is at. It is called first, and once.
	Restore(at EntryID, state []byte) error
	// Proposals appends, in order, the batches that wait to be committed.
	Proposals(to []Proposal) []Proposal
	// Apply takes the next committed entry. An error stops the node.
	Apply(Entry) error
	// Checkpoint passes the machine's state to save, with the last entry that it includes. It may
	// leave save uncalled only if nothing has been applied since save last succeeded.
	Checkpoint(save Save) error
}

// Replicated is what every Machine must be in a cluster.
type Replicated interface {
	Machine
	// Lead says that this node leads, and that the machine has applied all that any earlier leader committed. It is asked
	// for proposals only between Lead and Follow.
	Lead()
	// Follow undoes Lead. Proposals that have not been applied may yet be, but without their contexts.
	Follow()
	// Pin returns the machine's present state, and keeps the files that this names until the snapshot is released.
	Pin() (*Snapshot, error)
	// Replace discards the machine's state for another replica's. It must call moveIn, which puts that one's files beside
	// the manifest. If it fails for lack of space or descriptors it is called again.
	Replace(at EntryID, state []byte, moveIn func() error) error
}

// Snapshot is a machine's state for another replica.
type Snapshot struct {
	Applied EntryID
	State   []byte
	// Files lie beside the manifest, and never change.
	Files []string
	// Verify looks for damage in one of them.
	Verify  func(file string) error
	Release func()
}

// Save makes a machine's state durable.
type Save func(applied EntryID, state []byte) error

// Proposal is a batch of records to commit as a whole.
type Proposal struct {
	// Data must never change in a cluster. On a lone node the Entry has these very bytes, which the machine may then reuse.
	Data    []byte
	Context any // comes back in the Entry
}

// EntryID names an entry of a group's log.
type EntryID struct{ Index, Term uint64 }

// Entry is a committed batch. Raft's own entries have no Data.
type Entry struct {
	EntryID
	Data    []byte // may be kept
	Context any    // nil unless this process proposed it, and still leads
}
