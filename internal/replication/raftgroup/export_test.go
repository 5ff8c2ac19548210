package raftgroup

// Ballot is a replica's term and whom it voted for in that, which no restart may take back.
type Ballot struct{ Term, Vote uint64 }

// Ballots are by shard. Nothing that the package exports shows a vote.
func (h *Host) Ballots() map[uint64]Ballot {
	h.mu.Lock()
	defer h.mu.Unlock()
	ballots := map[uint64]Ballot{}
	for _, g := range h.groups {
		ballots[g.Shard] = Ballot{g.hard.term, g.hard.vote}
	}
	return ballots
}
