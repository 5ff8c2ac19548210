package amqp091

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func FuzzStreamArguments(f *testing.F) {
	f.Add([]byte(fieldtable.Table{}.With("a", fieldtable.Text("7D")).With("b", fieldtable.Int64(-1)).With("c", fieldtable.Array(fieldtable.Text("eu")))))
	f.Add([]byte("\x01aT\x7f\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		arguments, _ := fieldtable.ParseTable(raw)
		for _, value := range arguments.All() {
			var c shard.Cursor
			if readStart(&c, value) && (int64(c.Offset) < 0 || value.Type == fieldtable.TypeTimestamp && c.Time < 0) {
				t.Fatalf("%v starts at %+v", value, c)
			}
			if readFilter(&c, value) && (len(c.Filter) == 0 || len(c.Filter) > len(raw)) {
				t.Fatalf("%v filters by %v", value, c.Filter)
			}
		}
	})
}
