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

// A message that has had its last delivery cannot go back, since the source would dead-letter or drop it. If the node
// does not take it either, it waits in a file, as a load. The next run loads that before it reads the queue.

const savedPrefix, savedSuffix = "usagi-migrate-", ".load"

// savedAs is how the names of a queue's files begin.
func (m *migration) savedAs(q *queue) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", m.source.id, q.Vhost, q.Name))
	return fmt.Sprintf("%s%x-", savedPrefix, sum[:8])
}

func (m *migration) rescueDir() string { return cmp.Or(m.RescueDir, ".") }

// rescue saves the items that can go neither on nor back. It saves those before them too, which they would overtake.
func (c *cargo) rescue() error {
	stuck := slices.DeleteFunc(slices.Clone(c.items), func(i *item) bool { return i.safe })
	for len(stuck) > 0 && !stuck[len(stuck)-1].last {
		stuck = stuck[:len(stuck)-1]
	}
	if len(stuck) == 0 {
		return nil
	}
	const what = "Messages that had reached their delivery limit at the source could go neither here nor back. "
	load, pattern := loadOf(stuck), c.savedAs(c.queue)+"*"+savedSuffix
	name, err := save(c.rescueDir(), pattern, load)
	then := "They are saved, and the next run in this directory loads them first"
	if err != nil {
		name, err = save(os.TempDir(), pattern, load)
		then = "They are saved: put the file in the working directory of the next run, which loads them first"
	}
	if err != nil {
		return fmt.Errorf("%d messages of %s could not be saved, and those at their delivery limit are dead-lettered or dropped: %w", len(stuck), c.queue, err)
	}
	for _, i := range stuck {
		i.safe = true
	}
	c.queue.Saved, c.queue.Left = c.queue.Saved+len(stuck), max(c.queue.Left-len(stuck), 0)
	c.notes.add(what+then, fmt.Sprintf("%d of %s, in %s", len(stuck), c.queue, name))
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

// findSaved gives each queue the files that earlier runs have left for it. A directory that cannot be read has none
// that a run could have synced.
func (m *migration) findSaved() {
	entries, _ := os.ReadDir(m.rescueDir())
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), savedPrefix) || !strings.HasSuffix(e.Name(), savedSuffix) {
			continue
		}
		name := filepath.Join(m.rescueDir(), e.Name())
		owner := slices.IndexFunc(m.queues, func(q *queue) bool { return strings.HasPrefix(e.Name(), m.savedAs(q)) })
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
		return nil, obstacle(fmt.Sprintf("its saved messages in %s cannot be loaded, so move that file away to go on without them: %v", name, err))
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
		c := cargo{migration: m, queue: q, state: state}
		for _, p := range messages {
			c.addItem(ctx, &item{Portable: p, last: true})
		}
		c.flush(ctx)
		if err := c.rescue(); err != nil {
			return state, fmt.Errorf("%s is kept whole, since what the node did not take of it could not be saved: %w", q.files[0], errors.Unwrap(err))
		}
		if err := cmp.Or(os.Remove(q.files[0]), c.err); err != nil {
			return state, err
		}
		state = c.state
	}
	return state, nil
}
