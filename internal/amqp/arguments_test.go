package amqp

import (
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/wire"
)

func FuzzCredentials(f *testing.F) {
	f.Add("\x00guest\x00secret")
	f.Add(string(wire.Table{}.With("LOGIN", wire.Text("guest")).With("PASSWORD", wire.Text("secret"))))
	f.Fuzz(func(t *testing.T, response string) {
		if user, password, err := credentials(Plain, response); err == nil && strings.TrimPrefix(response, user) != "\x00"+user+"\x00"+password {
			t.Fatalf("PLAIN gives %q and %q", user, password)
		}
		if user, password, err := credentials(AMQPlain, response); err == nil && (!strings.Contains(response, user) || !strings.Contains(response, password)) {
			t.Fatalf("AMQPLAIN gives %q and %q", user, password)
		}
	})
}

func FuzzStreamArguments(f *testing.F) {
	f.Add([]byte(wire.Table{}.With("a", wire.Text("7D")).With("b", wire.Int64(-1)).With("c", wire.Array(wire.Text("eu")))))
	f.Add([]byte("\x01aT\x7f\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		arguments, _ := wire.ParseTable(raw)
		for _, value := range arguments.All() {
			var c shard.Cursor
			if readStart(&c, value) && (int64(c.Offset) < 0 || value.Type == wire.TypeTimestamp && c.Time < 0) {
				t.Fatalf("%v starts at %+v", value, c)
			}
			if readFilter(&c, value) && (len(c.Filter) == 0 || len(c.Filter) > len(raw)) {
				t.Fatalf("%v filters by %v", value, c.Filter)
			}
		}
	})
}
