package inspect

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
)

func FuzzMessageID(f *testing.F) {
	f.Add("19b6c-0-2a", int64(1), uint64(2), uint64(3))
	f.Fuzz(func(t *testing.T, text string, arrived int64, lane, position uint64) {
		if id, err := ParseID(text); err == nil && id.String() != text {
			t.Fatalf("it is read as %v", id)
		}
		id := message.LocalID{Arrived: arrived, Lane: lane, Position: position}
		if again, err := ParseID(id.String()); err != nil || again != id {
			t.Fatalf("%v comes back as %v, %v", id, again, err)
		}
	})
}
