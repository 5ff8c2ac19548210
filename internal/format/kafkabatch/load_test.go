package kafkabatch

import (
	"bytes"
	"slices"
	"testing"
)

// sparse makes a batch at offset 10 whose records have these deltas, each as its value.
func sparse(codec uint16, deltas ...int32) Batch {
	var made builder
	var plain []byte
	for _, delta := range deltas {
		made.count = delta
		plain = made.add(plain, 10, &record{time: int64(delta), value: []byte{byte(delta)}})
	}
	made.finish(plain)
	return Batch(plain).appendWithRecords(nil, codec, len(deltas), plain[headerSize:])
}

func offsetsIn(t *testing.T, b Batch) (offsets []uint64) {
	records, err := b.open()
	if err != nil {
		t.Fatal(err)
	}
	defer records.close()
	for base, _ := b.Offsets(); records.next(); {
		offsets = append(offsets, base+uint64(records.delta))
	}
	return offsets
}

func TestABatchIsCutAtAnOffset(t *testing.T) {
	for from, want := range map[uint64][]uint64{0: {10, 13, 14, 19}, 11: {13, 14, 19}, 14: {14, 19}, 15: {19}, 20: nil} {
		cut, err := sparse(codecGzip, 0, 3, 4, 9).AppendFrom(nil, from)
		if err != nil || want == nil && cut != nil {
			t.Fatalf("from %d: %v, with %x", from, err, cut)
		}
		if want == nil {
			continue
		}
		b, _, err := Cut(cut)
		if err != nil || b.Adopt() != nil || b.codec() != codecGzip || !slices.Equal(offsetsIn(t, b), want) {
			t.Errorf("from %d: %v, with %x", from, err, cut)
		}
	}
}

func TestACopiedBatchMustKeepItsOrder(t *testing.T) {
	for _, deltas := range [][]int32{{0, 5, 3}, {0, 2, 2}, {0, 9, 1, 4}} {
		if err := sparse(codecNone, deltas...).Adopt(); err == nil {
			t.Errorf("the deltas %v are taken", deltas)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, codec := range []uint16{codecNone, codecSnappy} {
		f.Add((&Section{Topic: "t", Origin: "o", To: 20, Batches: sparse(codec, 0, 3, 9)}).AppendTo(nil), uint8(12))
	}
	f.Fuzz(func(t *testing.T, load []byte, from uint8) {
		sections, _ := ParseLoad(bytes.Clone(load))
		for _, s := range sections {
			if len(s.Batches) >= headerSize { // or hardly any would pass the checksum
				Batch(s.Batches).seal()
			}
			b, _, err := Cut(s.Batches)
			if err != nil || b.IsLegacy() {
				continue
			}
			cut, cutErr := b.AppendFrom(nil, uint64(from))
			if b.Adopt() != nil {
				continue
			}
			want := slices.DeleteFunc(offsetsIn(t, b), func(offset uint64) bool { return offset < uint64(from) })
			if cutErr != nil || len(want) > 0 && !slices.Equal(offsetsIn(t, cut), want) {
				t.Errorf("from %d it has %x, and not the offsets %v: %v", from, cut, want, cutErr)
			}
		}
	})
}
