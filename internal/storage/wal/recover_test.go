package wal

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func segmentPath(number uint64) string { return filePath(dir, number, segmentSuffix) }

func contents(t testing.TB, fs vfs.FS) map[string]string {
	t.Helper()
	names, err := fs.List(dir)
	must(t, err)
	all := map[string]string{}
	for _, name := range names {
		data, err := vfs.ReadFile(fs, filepath.Join(dir, name))
		must(t, err)
		all[filepath.Join(dir, name)] = string(data)
	}
	return all
}

func diskWith(t testing.TB, files map[string]string) *crashfs.FS {
	t.Helper()
	fs := crashfs.New()
	must(t, fs.MkdirAll(dir))
	for path, data := range files {
		must(t, vfs.WriteAtomic(fs, path, []byte(data)))
	}
	return fs
}

// refusal opens a log that must be refused with an E and left as it is.
func refusal[E error](t testing.TB, fs *crashfs.FS) E {
	t.Helper()
	before := contents(t, fs)
	_, _, err := tryOpen(fs, dir, small)
	refused, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want a %T", err, refused)
	}
	if !maps.Equal(before, contents(t, fs)) || fs.OpenFiles() != 0 {
		t.Fatalf("files were changed or left open on the way to: %v", err)
	}
	return refused
}

func wantDamage(t testing.TB, fs *crashfs.FS, path string, offset int64) {
	t.Helper()
	if damage := refusal[*record.DamageError](t, fs); damage.Path != path || damage.Offset != offset {
		t.Fatalf("got %q, want damage to %s at offset %d", damage, path, offset)
	}
}

// closedLog has four records in each of segments 1 to 3, and segment 4 ready.
func closedLog(t *testing.T) (files map[string]string) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		fill(t, l, 0, 12)
		must(t, l.Close())
		files = contents(t, fs)
	})
	return files
}

func TestEveryFlippedBitOfAClosedLogIsDamageOrHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, perSegment = 100, 3
		fs := crashfs.New()
		l, _ := open(t, fs, Options{SegmentSize: 512})
		var all []string
		for id := range 2 * perSegment {
			synctest.Wait()
			all = append(all, commit(t, l, payload(id, size))...)
		}
		must(t, l.Close())
		sound := contents(t, fs)

		for number, frames := range map[uint64]int64{1: perSegment, 2: perSegment, 3: 0} {
			path := segmentPath(number)
			for offset := range int64(512) {
				fs := diskWith(t, sound)
				must(t, fs.FlipBit(path, offset, int(offset%8)))
				switch frame := (offset - headerSize) / (frameSize + size); {
				case offset < record.FileHeaderSize:
					wantDamage(t, fs, path, 0)
				case offset < headerSize:
					wantDamage(t, fs, path, record.FileHeaderSize)
				case frame < frames:
					wantDamage(t, fs, path, headerSize+frame*(frameSize+size))
				default:
					wantReplay(t, fs, all)
				}
			}
		}
	})
}

func TestDamageIsToldFromATornTailByWhatCameLater(t *testing.T) {
	const second = headerSize + frameSize + 5
	crashed := func(later func(*Log)) *crashfs.FS {
		fs := crashfs.New()
		l, _ := open(t, fs, Options{})
		commit(t, l, "first")
		// This puts a later frame across two of the chunks in which the tail is searched.
		commit(t, l, payload(0, chunkSize-2*frameSize-4), "")
		later(l)
		fs = fs.Crash(seeded(1))
		must(t, fs.FlipBit(segmentPath(1), second+17, 0))
		return fs
	}
	wantDamage(t, crashed(func(l *Log) { commit(t, l, "later") }), segmentPath(1), second)
	wantDamage(t, crashed(func(l *Log) { must(t, l.Idle()) }), segmentPath(1), second)

	fs := crashed(func(*Log) {})
	var logged bytes.Buffer
	for range 2 {
		l, got := open(t, fs, Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		wantRecords(t, got, []string{"first"})
		must(t, l.Close())
	}
	if text := logged.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "file="+segmentPath(1)+" offset=85") {
		t.Errorf("logged %q", text)
	}
}

func TestPayloadCannotPassForAFrame(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	// One claims to be in its right place, and the other even has the segment's salt.
	forged := make([]byte, 2*frameSize)
	frame{synced: segSize}.encode(forged, newSalt(), headerSize+frameSize)
	frame{synced: segSize}.encode(forged[frameSize:], l.current.salt, headerSize)
	commit(t, l, string(forged))
	fs = fs.Kill()
	must(t, fs.FlipBit(segmentPath(1), headerSize, 0))
	wantReplay(t, fs, nil)
}

func TestLostSegmentsAreDamage(t *testing.T) {
	sound := closedLog(t)
	for name, c := range map[string]struct {
		harm   func(files map[string]string)
		number uint64
		offset int64
	}{
		"one in the middle": {func(f map[string]string) { delete(f, segmentPath(2)) }, 2, 0},
		"the last written":  {func(f map[string]string) { delete(f, segmentPath(3)) }, 3, 0},
		"all written": {func(f map[string]string) {
			maps.DeleteFunc(f, func(path, _ string) bool { return path != segmentPath(4) })
		}, 3, 0},
		"the newest": {func(f map[string]string) {
			delete(f, segmentPath(3))
			delete(f, segmentPath(4))
		}, 3, 0},
		"all": {func(f map[string]string) {
			maps.DeleteFunc(f, func(path, _ string) bool { return filepath.Ext(path) == segmentSuffix })
		}, 3, 0},
		"emptied":     {func(f map[string]string) { f[segmentPath(3)] = "" }, 3, 0},
		"overwritten": {func(f map[string]string) { f[segmentPath(2)] = f[segmentPath(1)] }, 2, 16},
		"cut between records": {func(f map[string]string) {
			f[segmentPath(2)] = f[segmentPath(2)][:980]
		}, 2, 980},
		"the last cut between records": {func(f map[string]string) {
			f[segmentPath(3)] = f[segmentPath(3)][:980]
		}, 3, 980},
	} {
		t.Run(name, func(t *testing.T) {
			files := maps.Clone(sound)
			c.harm(files)
			wantDamage(t, diskWith(t, files), segmentPath(c.number), c.offset)
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	files := closedLog(t)
	files[segmentPath(4)] = string(record.Format{Magic: format.Magic, Version: format.Version + 1}.AppendHeader(nil))
	if newer := refusal[*record.NewerFormatError](t, diskWith(t, files)); newer.Path != segmentPath(4) || newer.Version != format.Version+1 {
		t.Errorf("got %v", newer)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	files := closedLog(t)
	for _, name := range []string{".DS_Store", "9.wal", "0000000000000009", "0000000000000009.wal.bak"} {
		files[filepath.Join(dir, name)] = "not ours"
	}
	fs := diskWith(t, files)
	l, got := open(t, fs, small)
	must(t, l.Close())
	if len(got) != 12 || !maps.Equal(files, contents(t, fs)) {
		t.Errorf("replayed %d records, or changed a file", len(got))
	}
}

func TestErrorsWhileReplayingAreNotTakenForATornTail(t *testing.T) {
	files := closedLog(t)
	fs, refused := diskWith(t, files), errors.New("refused")
	if _, err := Open(fs, dir, small, func([]byte) error { return refused }); !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
	for failAt := 1; ; failAt++ {
		reads := 0
		fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Read && op.Path == segmentPath(3) {
				reads++
				if reads == failAt {
					return syscall.EIO
				}
			}
			return nil
		})
		l, _, err := tryOpen(fs, dir, small)
		if reads < failAt {
			must(t, err)
			must(t, l.Close())
			break
		}
		if !errors.Is(err, syscall.EIO) {
			t.Fatalf("read %d failed, and Open gave %v", failAt, err)
		}
	}
	fs.SetHook(nil)
	if !maps.Equal(files, contents(t, fs)) || fs.OpenFiles() != 0 {
		t.Error("files were changed or left open")
	}
}

// mirrorFS copies what is written to the file at path into a file of another disk.
type mirrorFS struct {
	vfs.FS
	path   string
	mirror vfs.File
}

type mirrorFile struct {
	vfs.File
	mirror vfs.File
}

func (m mirrorFS) OpenWrite(path string) (vfs.File, error) {
	file, err := m.FS.OpenWrite(path)
	if path == m.path {
		file = mirrorFile{file, m.mirror}
	}
	return file, err
}

func (m mirrorFile) WriteAt(data []byte, offset int64) (int, error) {
	if _, err := m.mirror.WriteAt(data, offset); err != nil {
		return 0, err
	}
	return m.File.WriteAt(data, offset)
}

func TestOpenRewritesWhatAFailedSyncLeftOnlyInTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := crashfs.New()
		l, _ := open(t, cache, small)
		all := fill(t, l, 0, 1)
		disk := diskWith(t, contents(t, cache))
		all = append(all, commit(t, l, "never", "reached the disk")...)

		file, err := disk.OpenWrite(segmentPath(1))
		must(t, err)
		wantReplay(t, mirrorFS{cache.Kill(), segmentPath(1), file}, all)
		wantReplay(t, disk, all)
	})
}
