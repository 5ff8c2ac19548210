package migrate

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAMessageThatCanGoNeitherOnNorBackIsSavedForTheNextRun(t *testing.T) {
	from, to := pair(t)
	from.declare("dead", "")
	from.declare("q", quorum+`, "x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"`)
	sent := numbered("q", 0, 25)
	from.publish(sent...)
	to.define(`{"vhosts": [{"name": "VHOST"}]}`)
	room := func(bytes string) {
		to.do(http.MethodPut, `{"pattern": "q", "definition": {"max-length-bytes": `+bytes+`}}`, "policies", to.vhost, "p")
	}
	dir := t.TempDir()
	run := func(dry bool, moved, left, saved int, reason string) {
		t.Helper()
		report := to.migrateFrom(from, func(o *Options) { o.SaveDir, o.RiskLimitZero, o.DryRun = dir, true, dry })
		report.has(t, "q", moved, left, reason)
		equal(t, "saved", report.of("q").Saved, saved)
	}
	room("4")
	run(false, 4, 14, 7, "full here")
	run(false, 0, 14, 7, "full here")
	room("6")
	run(false, 2, 14, 5, "full here")
	room("1000")
	run(true, 19, 0, 0, "")
	run(false, 19, 0, 0, "")
	equal(t, "messages", to.drain("q"), sent)
	equal(t, "dead letters", from.depth("dead")+to.depth("dead"), 0)
	files, _ := os.ReadDir(dir)
	equal(t, "files", len(files), 0)
}

func TestOnlyWhatWouldBeDroppedOrOvertakenIsSaved(t *testing.T) {
	m := &migration{Options: Options{SaveDir: t.TempDir()}, source: new(source), queues: []*queue{newQueue(listing{Name: "q", Ready: optionalInt{4, true}})}}
	c, messages := batch{migration: m, queue: m.queues[0]}, numbered("q", 0, 5)
	for n, p := range messages {
		c.items = append(c.items, &item{Portable: p, stored: n == 1, lastDelivery: n == 2})
	}
	must(t, c.saveStranded())
	equal(t, "left and saved", [2]int{c.queue.Left, c.queue.Saved}, [2]int{2, 2})
	equal(t, "the first to go back", slices.IndexFunc(c.items, func(i *item) bool { return !i.stored }), 3)

	must(t, os.WriteFile(filepath.Join(m.SaveDir, "usagi-migrate-123.load"), nil, 0o600))
	m.findSaved()
	saved, err := readSaved(c.queue.files[0])
	must(t, err)
	equal(t, "saved", saved, append(messages[:1], messages[2]))
	says(t, m.notes.all(), "of no queue in this run", "usagi-migrate-123.load")
}
