package routing

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestAKeyGoesWhereKafkasClientsSendIt(t *testing.T) {
	javas := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	rapid.Check(t, func(t *rapid.T) {
		m, partitions := matcherOf(t, Partitioned), rapid.IntRange(1, 50).Draw(t, "partitions")
		for n := partitions - 1; n >= 0; n-- {
			m.Bind(&Binding[int]{Key: strconv.Itoa(n), Destination: n})
		}
		key := append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "key")...)
		if got, want := m.Match(nil, key, nil, nil), javas.Partition(&kgo.Record{Key: key}, partitions); len(got) != 1 || got[0] != want {
			t.Fatalf("it goes to %v, want %d", got, want)
		}
	})
}
