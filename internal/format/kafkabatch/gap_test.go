package kafkabatch

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAResponseOfGapsAloneTakesAClientPastThemAndGivesItNothing(t *testing.T) {
	for _, c := range []struct {
		needsRecord     bool
		asked, gap, end uint64
		records         int
	}{
		{false, 7, 5, 10, 1}, {false, 0, 5, 10, 1}, {true, 7, 5, 10, 1}, {true, 3, 5, 10, 1}, {true, 3, MaxGap, 2 + MaxGap, 1},
	} {
		w := Writer{Dialect: Dialect{Magic: 2, NeedsRecord: c.needsRecord}, Next: c.asked, Limit: math.MaxInt}
		for _, offset := range []uint64{0, c.gap} {
			if fitted, err := w.Add(offset, Gap(c.gap, 1)); !fitted || err != nil {
				t.Fatal(fitted, err)
			}
		}
		response := &kmsg.FetchResponseTopicPartition{RecordBatches: w.Bytes()}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(c.asked)}, response, kgo.DefaultDecompressor(), nil)
		if sent := int(be.Uint32(response.RecordBatches[countAt:])); got.Err != nil || len(got.Records) > 0 || uint64(next) != c.end || sent != c.records {
			t.Errorf("%+v: of %d records the client gets %v, %v, and goes on at %d", c, sent, got.Records, got.Err, next)
		}
	}
}

func TestAnOldClientGetsNothingFromAPartitionOfGapsAlone(t *testing.T) {
	w := Writer{Dialect: Dialect{Magic: 2, NeedsRecord: true}, Limit: math.MaxInt}
	for _, offset := range []uint64{0, 5} {
		if fitted, err := w.Add(offset, Gap(5, 1)); !fitted || err != nil || w.Len() > 0 {
			t.Fatal(fitted, err, w.Bytes())
		}
	}
}
