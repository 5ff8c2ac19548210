package shovel

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func spell(methods []amqpwire.Method) string {
	var words []string
	for _, method := range methods {
		switch m := method.(type) {
		case *amqpwire.BasicQos:
			words = append(words, fmt.Sprint("qos ", m.PrefetchCount))
		case *amqpwire.BasicAck:
			words = append(words, fmt.Sprint("ack ", m.DeliveryTag))
		default:
			_, name, _ := strings.Cut(m.ID().String(), ".")
			words = append(words, name)
		}
	}
	return strings.Join(words, ", ")
}

// In a script, "confirm TAG BYTES RETURNS" may leave out its last numbers, and what must be sent follows a colon.
func TestAWindowFollowsItsScript(t *testing.T) {
	for name, c := range map[string]struct {
		window
		script string
	}{
		"usagi is taken at full speed": {window{maxPrefetch: 10}, `
			open: qos 10, consume; receive 10; tick; tick; confirm 4: ack 4; close: cancel`},
		"one goes first": {window{maxPrefetch: 10, limitReturns: true}, `
			open: qos 1, consume; receive 1; confirm 1: qos 10, consume, cancel, ack 1; receive 11; confirm 5: ack 5`},
		"the worn go alone": {window{maxPrefetch: 10, limitReturns: true}, `
			open: qos 1, consume; receive 1; confirm 1 0 2: ack 1; receive 2; confirm 2 0 1: qos 10, consume, cancel, ack 2`},
		"it grows as far as memory allows, and only while it is full": {window{maxPrefetch: 10, limitReturns: true}, `
			open: qos 1, consume; receive 1; confirm 1 4000000: qos 2, consume, cancel, ack 1; receive 2; confirm 2: ack 2
			receive 4; confirm 3; confirm 4: qos 8, consume, cancel, ack 4`},
		"what is held for long is acked in a transaction": {window{maxPrefetch: 1, limitReturns: true}, `
			open: qos 1, consume; receive 1; tick; tick: select, ack 1; tick; confirm 1: commit; receive 2; confirm 2: ack 2, commit`},
		"only what is confirmed is committed": {window{maxPrefetch: 9, limitReturns: true}, `
			open: qos 1, consume; receive 1; confirm 1: qos 9, consume, cancel, ack 1; receive 5; tick; tick: select, ack 5
			confirm 3; receive 6; tick: ack 6; confirm 5; close: cancel, rollback, ack 5, commit`},
		"nothing is acked as it drains": {window{maxPrefetch: 10, draining: true}, `
			open: qos 10, consume; receive 10; confirm 10; tick; tick; close: cancel, ack 10`},
		"no more than a count is fetched": {window{maxPrefetch: 10, goal: 13}, `
			open: qos 10, consume; receive 10; confirm 8: ack 3; receive 13; confirm 13; close: cancel, ack 13`},
		"the rest of a count is not waited for": {window{maxPrefetch: 10, goal: 5}, `
			open: qos 5, consume; receive 3; confirm 3; tick; tick: ack 3`},
	} {
		w := c.window
		for line := range strings.FieldsFuncSeq(c.script, func(r rune) bool { return r == ';' || r == '\n' }) {
			step, want, _ := strings.Cut(strings.TrimSpace(line), ": ")
			var verb string
			var tag uint64
			var bytes, returns int64
			_, _ = fmt.Sscan(step, &verb, &tag, &bytes, &returns)
			if verb == "receive" {
				w.received = tag
				continue
			}
			got := map[string]func() []amqpwire.Method{
				"open": w.open, "tick": w.tick, "close": w.close,
				"confirm": func() []amqpwire.Method { return w.confirm(tag, bytes, returns) },
			}[verb]()
			if spell(got) != want {
				t.Errorf("%s: at %q it sends %q, want %q", name, step, spell(got), want)
			}
		}
	}
}
