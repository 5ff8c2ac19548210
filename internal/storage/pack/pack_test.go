package pack

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var (
	sampleSpan     = Span{Queue: 7, First: 300, Count: 6}
	sampleMessages = []string{"", "first", "", "shared", "last", ""}
)

func writeSample(t testing.TB, dir *Dir, id uint64) (at Location, size int64) {
	return writeSampleAs(t, dir, id, false)
}

func writeSampleAs(t testing.TB, dir *Dir, id uint64, cold bool) (at Location, size int64) {
	w, err := dir.Create(id, cold)
	if err != nil {
		t.Fatal(err)
	}
	w.BeginBlock(sampleSpan.Queue, sampleSpan.Lane, sampleSpan.First)
	w.Add(301, []byte("first"), nil)
	w.Add(303, []byte("shared"), &Shared{})
	w.Add(304, []byte("last"), nil)
	at = w.EndBlock()
	size, err = w.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return at, size
}

func openDir(t testing.TB) (*Dir, *crashfs.FS) {
	disk := crashfs.New()
	dir, _, err := OpenDir(disk, "/packs", true)
	if err != nil {
		t.Fatal(err)
	}
	return dir, disk
}

func messagesOf(b *Block, count int) (messages []string) {
	for i := range count {
		message, _ := b.At(i)
		messages = append(messages, string(message))
	}
	return messages
}

func TestBlocksComeBackThroughAFewDescriptors(t *testing.T) {
	dir, disk := openDir(t)
	for id := range uint64(3 * maxOpen) {
		at, _ := writeSample(t, dir, id+1)
		block, err := dir.Read(at, sampleSpan)
		if err != nil || !slices.Equal(messagesOf(block, sampleSpan.Count), sampleMessages) {
			t.Fatalf("pack %d: %v", at.Pack, err)
		}
	}
	if open := disk.OpenFiles(); open != maxOpen {
		t.Errorf("%d files are open", open)
	}
	dir.Close()
	if disk.OpenFiles() > 0 {
		t.Error("files stay open after Close")
	}
}

func TestAColdPackDiffersOnlyByPaddingThatIsNotCounted(t *testing.T) {
	dir, _, err := OpenDir(vfs.OS, t.TempDir(), true)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	_, warmSize := writeSample(t, dir, 1)
	at, size := writeSampleAs(t, dir, 2, true)
	block, err := dir.Read(at, sampleSpan)
	err = errors.Join(err, dir.Check(2, size))
	if err != nil || !slices.Equal(messagesOf(block, sampleSpan.Count), sampleMessages) {
		t.Fatal("it does not come back:", err)
	}
	if whole, err := vfs.ReadFile(vfs.OS, dir.Path(2)); err != nil || size != warmSize || len(whole) != 4096 {
		t.Errorf("it counts as %d bytes and a warm one as %d, and its file has %d: %v", size, warmSize, len(whole), err)
	}
}

func TestEveryFlippedBitIsDamage(t *testing.T) {
	dir, disk := openDir(t)
	at, size := writeSample(t, dir, 1)
	for bit := range 8 * size {
		flip := func() {
			if err := disk.FlipBit(dir.Path(1), bit/8, int(bit%8)); err != nil {
				t.Fatal(err)
			}
		}
		flip()
		dir.Close()
		if _, err := dir.Read(at, sampleSpan); !errors.As(err, new(*record.DamageError)) {
			t.Fatalf("bit %d: %v", bit, err)
		}
		flip()
	}
}

func TestABlockOfAnotherQueueOrPackIsDamage(t *testing.T) {
	dir, disk := openDir(t)
	at, _ := writeSample(t, dir, 1)
	_, otherQueue := dir.Read(at, Span{Queue: 8, First: 300, Count: 6})
	renamed := disk.Rename(dir.Path(1), dir.Path(2))
	at.Pack = 2
	_, otherPack := dir.Read(at, sampleSpan)
	if renamed != nil || !errors.As(otherQueue, new(*record.DamageError)) || !errors.As(otherPack, new(*record.DamageError)) {
		t.Error(renamed, otherQueue, otherPack)
	}
}

func FuzzBlock(f *testing.F) {
	f.Add([]byte("\x07\x00\xac\x02\x01\x0afirst\x01\x0d\x10\x00\x08last"))
	f.Fuzz(func(t *testing.T, content []byte) {
		b := &Block{data: content}
		if b.decode(Location{Pack: 1, Offset: 100}, sampleSpan) != nil {
			return
		}
		if b.count() != sampleSpan.Count {
			t.Fatalf("%d slots: %s", b.count(), fmt.Sprint(messagesOf(b, b.count())))
		}
		messagesOf(b, sampleSpan.Count)
		for _, shared := range b.shared {
			if shared.origin.end() > 100 {
				t.Fatalf("a shared message at %+v", shared.origin)
			}
		}
	})
}

func TestABlocksMemoryDoesNotDependOnWhatWasRecycled(t *testing.T) {
	memory := func(messages int) int {
		b := NewBlock(0)
		defer b.Recycle()
		for range messages {
			b.Append([]byte("copied"))
			b.AppendShared(&Shared{})
		}
		return b.Memory()
	}
	before := memory(1)
	memory(2000)
	if after := memory(1); after != before {
		t.Errorf("a block of %d bytes takes %d after a large one", before, after)
	}
}
