package broker

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A queue's old shard gives back or passes on what still comes for it. To keep its order, a client must see the last of
// its own messages through before it sends any to the new one.

// begin sets a new batch's epoch. If a queue has been relocated since the last batch, it first waits for that to
// arrive.
func (s *clusterSubmitter) begin(batch *Batch) error {
	definitions := s.client.broker.catalog
	if applied := definitions.Applied(); s.epoch == 0 || definitions.LastRelocation() > s.epoch {
		if err := s.awaitArrival(s.epoch); err != nil {
			return err
		}
		s.epoch = applied
	}
	batch.epoch = s.epoch
	return nil
}

// relocationsSince returns the steps that messages which were routed in an epoch may have had to take. Zero is no
// epoch.
func (s *clusterSubmitter) relocationsSince(epoch uint64) (relocations []catalog.Relocation) {
	if epoch == 0 {
		return nil
	}
	for _, p := range s.client.broker.catalog.RelocationsSince(epoch) {
		if p.From != 0 {
			relocations = append(relocations, p)
			continue
		}
		// The steps are not known. A first round of all shards marks each as one that may have a message,
		// and each further round takes any message one step on.
		shards := uint32(len(s.cluster.Layout().Shards) - 1)
		for i := range shards * (shards + 1) {
			relocations = append(relocations, catalog.Relocation{From: 1 + i%shards, To: 1 + (i+1)%shards})
		}
	}
	return relocations
}

func (s *clusterSubmitter) awaitArrival(epoch uint64) error {
	relocations := s.relocationsSince(epoch)
	if err := s.await(); err != nil {
		return err
	}
	for i := range s.used {
		if u := &s.used[i]; u.viaOutbox {
			if err := u.sender.AwaitOutboxes(); err != nil {
				return err
			}
			u.viaOutbox = false
		}
	}
	for _, p := range relocations {
		if slices.ContainsFunc(s.used, func(u shardUse) bool { return u.number == p.From && u.published }) {
			if err := s.use(p.From).sender.AwaitOutboxes(); err != nil {
				return err
			}
			s.use(p.To).published = true
		}
	}
	return nil
}

// restFor has the next call of throttle last for a while from now, since the client outruns the copy of a queue.
func (s *clusterSubmitter) restFor(wait time.Duration) {
	if wait == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if until := time.Now().Add(wait); until.After(s.restUntil) {
		s.restUntil = until
	}
}

// pacedFor is how long after a rest a client still sends one batch at a time. With a whole window under way it would earn
// one long rest in place of many short ones.
const pacedFor = time.Second

// yieldToRelocations holds a publisher back while it is to rest, and while messages that it was given back are on their way.
// It returns false if cancel was closed first.
func (s *clusterSubmitter) yieldToRelocations(cancel <-chan struct{}) bool {
	for c := s.client; ; {
		s.mu.Lock()
		if !s.restUntil.IsZero() && time.Since(s.restUntil) > pacedFor {
			s.restUntil = time.Time{}
		}
		resending, until := s.resends.running, s.restUntil
		s.mu.Unlock()
		var rested <-chan time.Time
		switch {
		case !resending && until.IsZero():
			return true
		case time.Now().Before(until):
			rested = time.After(time.Until(until))
		case c.Committed() == c.submitted:
			return true
		case s.stuck() != nil: // its protocol tells it why, before it comes here again
			return true
		default:
			rested = time.After(pollEvery)
		}
		select {
		case <-c.progress:
		case <-rested:
		case <-cancel:
			return false
		case <-c.broker.stopped:
			return false
		}
	}
}
