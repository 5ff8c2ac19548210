package httpapi

import (
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func loadOf(first uint64, bodies ...string) string {
	var load []byte
	for i, body := range bodies {
		// None of these has any effect.
		headers := fieldtable.Table{}.With("x-deliver-after", fieldtable.Int32(60_000)).With("BCC", fieldtable.Array(fieldtable.Text("q")))
		m := message.Portable{Offset: first + uint64(i), Key: []byte("k"), Properties: message.AppendPersistent(nil, headers, -1), Body: []byte(body)}
		load = m.AppendTo(load)
	}
	return string(load)
}

func TestABadLoadChangesNothing(t *testing.T) {
	s := start(t, func(o *broker.Options, _ *Options) { o.MaxMessageSize = 10 })
	s.prepare(`PUT queues/%2F/q {"durable":true}`)
	const post = "POST usagi/queues/%2F/q/load "
	good := loadOf(0, "one", "two")
	for cut := len(good)/2 + 1; cut < len(good); cut++ {
		s.call(post + good[:cut]).is(400).says("message 2: it is cut short")
	}
	s.call(post + good + string(new(message.Portable).AppendTo(nil))).is(400).says("message 3: properties end")
	s.call(post + loadOf(0, strings.Split(strings.Repeat("x", message.MaxLoad+1), "")...)).is(400).says("more than 10000")
	s.call("POST usagi/queues/%2F/none/load " + good).is(404)
	s.prepare(`PUT usagi/disk-free-limit {"absolute":1000000000000000000}`)
	s.call(post + good).is(503)
	s.prepare(`PUT usagi/disk-free-limit {"absolute":1}`)
	s.addUser("boss", "administrator").call(post + good).has(`{"loaded":2}`)
	s.call("GET queues/%2F/q").has(`{"messages":2,"messages_ready":2}`)
	s.call(post + loadOf(0, "eleven long")).has(`{"loaded":1}`)
}

func TestAStreamTakesEachOriginsOffsetsOnce(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/log {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	post := func(origin, load string) reply {
		return s.call("POST usagi/queues/%2F/log/load?origin=" + origin + " " + load)
	}
	post("a", loadOf(50, "x", "y")).has(`{"copied_below":52,"next_offset":52}`)
	post("a", loadOf(50, "x", "y", "z")).has(`{"loaded":3,"copied_below":53,"next_offset":53}`)
	post("a", loadOf(90, "past a gap")).has(`{"copied_below":91,"next_offset":54}`)
	post("b", loadOf(0, "x")).has(`{"copied_below":1,"next_offset":55}`)
	post("b", loadOf(5, "x")+loadOf(5, "y")).is(400).says("offsets must rise")
	s.call("GET queues/%2F/log").has(`{"messages":5}`)
}
