package broker_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/salvage"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var harms = flag.Int("salvage.harms", 12, "ways to damage each file")

// stoppedSite has messages both in packs and only in the log, as after a crash. It returns the files by their paths.
func stoppedSite(t *testing.T) (*site, map[string][]byte) {
	disk, sizes := crashfs.New(), tiny
	sizes.Checkpoint, sizes.Flush, sizes.Segment, sizes.Tick = 1<<30, 1<<30, 4<<10, time.Hour
	s := newSite(t, disk, sizes)
	for range 2 {
		s.work(6)
		must(t, s.broker.Checkpoint())
	}
	s.declare("late", true)
	s.fill("", "late", 1, 1, 8)
	s.expect(1, "late")
	s.work(8)
	time.Sleep(time.Second) // the log notes how far it is synced
	files := filesOf(t, disk)
	disk.Kill()
	_ = s.broker.Close()
	return s, files
}

func filesOf(t *testing.T, disk *crashfs.FS) map[string][]byte {
	files := map[string][]byte{}
	for _, dir := range []string{logDir, catalogDir, shardDir} {
		names, _ := disk.List(path.Join(dataPath, dir))
		for _, name := range names {
			data, err := vfs.ReadFile(disk, path.Join(dataPath, dir, name))
			must(t, err)
			files[path.Join(dataPath, dir, name)] = data
		}
	}
	return files
}

// salvaged checks a directory in which one file has other bytes, or with nil is gone, and starts a node on what is saved.
func salvaged(t *testing.T, files map[string][]byte, harmed string, data []byte) (*rig, apitypes.Check) {
	t.Helper()
	disk := crashfs.New()
	for name, content := range files {
		if name == harmed {
			content = data
		}
		must(t, disk.MkdirAll(path.Dir(name)))
		if content != nil {
			must(t, vfs.WriteAtomic(disk, name, content))
		}
	}
	before := filesOf(t, disk)
	report, err := salvage.Run(salvage.Options{FS: disk, Dir: dataPath, SalvageInto: "/saved"})
	must(t, err)
	if !maps.EqualFunc(filesOf(t, disk), before, bytes.Equal) || disk.OpenFiles() > 0 {
		t.Fatal("the files were changed, or left open")
	}
	options := testOptions(disk, tiny)
	options.DataDir = "/saved"
	b, err := broker.Open(options)
	must(t, err)
	if _, exists := b.Catalog().Vhost(broker.DefaultVhost); !exists {
		t.Fatalf("there is no vhost: %+v", report)
	}
	client, err := b.Connect(catalog.Owner, broker.DefaultVhost, func() {})
	must(t, err)
	return &rig{&user{Client: client, broker: b}, t}, report
}

// bearsOut compares what a salvage has with what the site had, and with its report.
func (s *site) bearsOut(r *rig, report apitypes.Check) error {
	total := 0
	for name, want := range s.has {
		var told apitypes.Touched
		if i := slices.IndexFunc(report.Touched, func(t apitypes.Touched) bool { return t.Name == name }); i >= 0 {
			told = report.Touched[i]
		}
		if r.broker.Catalog().Queue(broker.DefaultVhost, name) == nil { // its messages are counted under another name
			continue
		}
		got := r.contents(name)
		ids := idsIn(got)
		lost := slices.DeleteFunc(slices.Clone(want), func(id uint64) bool { return slices.Contains(ids, id) })
		total += len(ids)
		switch kept := slices.DeleteFunc(slices.Clone(want), func(id uint64) bool { return slices.Contains(lost, id) }); {
		case told.Name != "" && told.Kept != len(ids):
			return fmt.Errorf("%s has %d messages", name, len(ids))
		// A lost write may have had messages that were acked later.
		case !told.Uncertain && (len(lost) > told.Lost || len(lost) < told.Lost && name != "a"):
			return fmt.Errorf("%s has lost %v", name, lost)
		case !told.Repeats && !slices.Equal(ids, kept):
			return fmt.Errorf("%s has %v, want %v", name, ids, kept)
		}
		for _, d := range got {
			inGap := slices.ContainsFunc(told.Offsets, func(run [2]uint64) bool { return run[0] <= d.offset && d.offset <= run[1] })
			if was, streamed := s.offsets[name][d.id]; streamed && !told.Repeats && (d.offset != was || inGap) {
				return fmt.Errorf("%s has message %d at offset %d, and had it at %d", name, d.id, d.offset, was)
			}
		}
	}
	for _, q := range r.broker.Catalog().Queues() {
		if _, known := s.has[q.Name]; !known && q.Vhost == broker.DefaultVhost {
			total += len(r.contents(q.Name))
		}
	}
	if total != report.Messages {
		return fmt.Errorf("there are %d messages in all", total)
	}
	return nil
}

func (s *site) count() (messages int) {
	for _, ids := range s.has {
		messages += len(ids)
	}
	return messages
}

func TestACheckFindsNothingWrongAfterACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, files := stoppedSite(t)
		r, report := salvaged(t, files, "", nil)
		defer r.close()
		if len(report.Damage)+len(report.Touched) > 0 || report.Queues != 5 || report.Messages != s.count() {
			t.Errorf("it says %+v", report)
		}
		r.holdsExactly(s.has)
	})
}

// Each file in turn is removed, cut, has a sector wiped or a bit flipped.
func TestASalvageLosesJustWhatItReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, files := stoppedSite(t)
		rng, exact := rand.New(rand.NewPCG(1, 2)), 0
		for _, name := range slices.Sorted(maps.Keys(files)) {
			used := len(bytes.TrimRight(files[name], "\x00"))
			for i := 0; i < *harms && used > 0 && !strings.HasSuffix(name, ".spare"); i++ {
				data, at := slices.Clone(files[name]), rng.IntN(used)
				switch {
				case i == 0:
					data = nil
				case i == 1:
					at %= 52 // in a header
					data[at] ^= 4
				case i%8 == 2:
					data = data[:at]
				case i%8 == 3:
					clear(data[at:min(at+512, len(data))])
				default:
					data[at] ^= 1 << rng.IntN(8)
				}
				r, report := salvaged(t, files, name, data)
				err := s.bearsOut(r, report)
				r.close()
				if err == nil && strings.HasSuffix(name, manifest) && report.Messages < s.count() {
					err = fmt.Errorf("of %d messages some are lost with a manifest", s.count())
				}
				if err == nil && len(report.Damage) == 0 && !strings.HasSuffix(name, ".wal") && !bytes.Equal(data, files[name]) && report.Messages != s.count() {
					err = errors.New("no damage was found")
				}
				if err != nil {
					t.Fatalf("harm %d to %s at %d: %v, but the report is %+v", i, name, at, err, report)
				}
				if len(report.Touched) > 0 && report.Touched[0].Lost > 0 && !report.Touched[0].Uncertain {
					exact++
				}
			}
		}
		if exact < *harms {
			t.Errorf("only %d losses were counted exactly", exact)
		}
	})
}

func TestReadersPassOverAStreamsLostOffsets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, files := stoppedSite(t)
		name := path.Join(dataPath, shardDir, "000000000001.pack")
		r, report := salvaged(t, files, name, nil)
		defer r.close()
		must(t, s.bearsOut(r, report))
		_, partition := partitionOf(r.user)
		w := kafkabatch.Writer{Dialect: kafkabatch.Dialect{Magic: 2}, Limit: 1 << 20}
		bounds, err := r.broker.Serving(partition).Read(partition.ID, 0, func(offset uint64, m message.Stored) bool {
			fitted, err := w.Add(offset, m)
			must(t, err)
			return fitted
		})
		must(t, err)
		if first := binary.BigEndian.Uint64(w.Bytes()); first != 12 || w.Next != bounds.Next || w.Count != len(s.has[sitePartition])-12 {
			t.Errorf("a fetch gives %d records from offset %d up to %d", w.Count, first, w.Next)
		}
		if offset, _, found, err := r.broker.Serving(partition).FindStamp(partition.ID, 0); !found || offset != 12 {
			t.Errorf("the earliest record is at %d: %v", offset, err)
		}
		page, err := inspect.Peek(r.Client, sitePartition, inspect.PeekQuery{Limit: 5})
		if err != nil || len(page.Messages) == 0 || *page.Messages[0].Offset != 12 {
			t.Errorf("a peek gives %+v: %v", page, err)
		}
	})
}
