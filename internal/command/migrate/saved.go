package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A message that has had its last allowed delivery cannot be requeued, since the source would dead-letter or drop it.
// If the node does not take it either, it is stranded, and is saved in a file in the format of a load. The next run
// loads that file before it reads the queue.

const savedPrefix, savedSuffix = "usagi-migrate-", ".load"

// savedFilePrefix is how the names of a queue's files begin.
func (m *migration) savedFilePrefix(q *queue) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", m.source.id, q.Vhost, q.Name))
	return fmt.Sprintf("%s%x-", savedPrefix, sum[:8])
}

func (m *migration) saveDir() string { return cmp.Or(m.SaveDir, ".") }

// saveStranded saves the items that can be neither moved nor requeued. It also saves the unsent items before them,
// which they would otherwise overtake.
func (b *batch) saveStranded() error {
	stranded := slices.DeleteFunc(slices.Clone(b.items), func(i *item) bool { return i.stored })
	for len(stranded) > 0 && !stranded[len(stranded)-1].lastDelivery {
		stranded = stranded[:len(stranded)-1]
	}
	if len(stranded) == 0 {
		return nil
	}
	const what = "Messages that had reached their delivery limit at the source could go neither here nor back. "
	load, pattern := loadOf(stranded), b.savedFilePrefix(b.queue)+"*"+savedSuffix
	name, err := save(b.saveDir(), pattern, load)
	then := "They are saved, and the next run in this directory loads them first"
	if err != nil {
		name, err = save(os.TempDir(), pattern, load)
		then = "They are saved: put the file in the working directory of the next run, which loads them first"
	}
	if err != nil {
		return fmt.Errorf("%d messages of %s could not be saved, and those at their delivery limit are dead-lettered or dropped: %w", len(stranded), b.queue, err)
	}
	for _, i := range stranded {
		i.stored = true
	}
	b.queue.Saved, b.queue.Left = b.queue.Saved+len(stranded), max(b.queue.Left-len(stranded), 0)
	b.notes.add(what+then, fmt.Sprintf("%d of %s, in %s", len(stranded), b.queue, name))
	return nil
}

func save(dir, pattern string, load []byte) (name string, _ error) {
	f, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return "", err
	}
	_, err = f.Write(load)
	err = errors.Join(err, f.Sync(), f.Close(), vfs.OS.SyncDir(dir))
	if err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return f.Name(), nil
}

// findSaved assigns to each queue the files that earlier runs have left for it. A directory that cannot be read has
// none that a run could have synced.
func (m *migration) findSaved() {
	entries, _ := os.ReadDir(m.saveDir())
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), savedPrefix) || !strings.HasSuffix(e.Name(), savedSuffix) {
			continue
		}
		name := filepath.Join(m.saveDir(), e.Name())
		owner := slices.IndexFunc(m.queues, func(q *queue) bool { return strings.HasPrefix(e.Name(), m.savedFilePrefix(q)) })
		if owner < 0 {
			m.notes.add("These files have saved messages of no queue in this run, and docs/migrating.md says how to load them", name)
			continue
		}
		q := m.queues[owner]
		messages, err := readSaved(name)
		if err != nil {
			q.Reason = err.Error()
		}
		q.files, q.Saved = append(q.files, name), q.Saved+len(messages)
	}
}

func readSaved(name string) (messages []message.Portable, _ error) {
	load, err := os.ReadFile(name)
	if err == nil {
		messages, err = message.ParseLoad(load)
	}
	if err != nil {
		return nil, queueError(fmt.Sprintf("its saved messages in %s cannot be loaded, so move that file away to go on without them: %v", name, err))
	}
	return messages, nil
}

// loadSaved empties a queue's files into the node. What that does not take is saved anew.
func (m *migration) loadSaved(ctx context.Context, q *queue, state apitypes.Load) (apitypes.Load, error) {
	for ; len(q.files) > 0; q.files = q.files[1:] {
		messages, err := readSaved(q.files[0])
		if err != nil {
			return state, err
		}
		q.Saved, q.Left = q.Saved-len(messages), q.Left+len(messages)
		b := batch{migration: m, queue: q, state: state}
		for _, p := range messages {
			b.addItem(ctx, &item{Portable: p, lastDelivery: true})
		}
		b.flush(ctx)
		if err := b.saveStranded(); err != nil {
			return state, fmt.Errorf("%s is kept whole, since what the node did not take of it could not be saved: %w", q.files[0], errors.Unwrap(err))
		}
		if err := cmp.Or(os.Remove(q.files[0]), b.err); err != nil {
			return state, err
		}
		state = b.state
	}
	return state, nil
}
