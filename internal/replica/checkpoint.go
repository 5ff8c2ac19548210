package replica

import "github.com/usagi-mq/usagi/internal/vfs"

// manifestShare keeps the cost of checkpoints linear. A manifest grows with the backlog, so the
// log must grow by this many manifests before another is written.
const manifestShare = 8

// Due is signalled when a checkpoint may have fallen due.
func (h *Host) Due() <-chan struct{} { return h.due }

// CheckpointIsDue says that the log has grown enough to be worth cutting.
func (h *Host) CheckpointIsDue() bool {
	return h.Uncheckpointed() >= max(h.options.CheckpointEvery, manifestShare*h.ManifestBytes())
}

// Uncheckpointed is the bytes logged since the last checkpoint.
func (h *Host) Uncheckpointed() int64 { return h.written.Load() }

// ManifestBytes is what the last checkpoint's manifests weighed.
func (h *Host) ManifestBytes() int64 { return h.manifestBytes.Load() }

// Checkpoint saves every machine and releases the log that they no longer need. Calls must not
// overlap.
func (h *Host) Checkpoint() error {
	// Read first: every state saved below includes at least what was applied by now.
	mark, written := h.mark.Load(), h.written.Load()
	var total int64
	for _, g := range h.groups {
		err := g.Machine.Checkpoint(func(applied Position, state []byte) error {
			g.mu.Lock()
			m := manifest{group: g.ID, applied: applied, hard: g.hard, voters: g.voters, state: state}
			g.mu.Unlock()
			total += int64(len(state))
			return vfs.WriteAtomic(h.options.FS, g.Manifest, m.encode())
		})
		if err != nil {
			return err
		}
	}
	h.written.Add(-written)
	h.manifestBytes.Store(total)
	return h.log.Release(mark)
}

// Trim gives back the log's spare files. It is for a node that has gone quiet.
func (h *Host) Trim() error { return h.log.Trim() }
