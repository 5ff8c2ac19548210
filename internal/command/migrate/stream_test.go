package migrate

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const stream = `"x-queue-type": "stream"`

func TestAStreamIsCopiedOnce(t *testing.T) {
	from, to := pair(t)
	from.declare("log", stream)
	from.declare("empty", stream)
	from.publish(numbered("log", 0, 25)...)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := from.options()
	o.Progress = func(p Progress) {
		if p.Moved > 0 {
			interrupt()
		}
	}
	_, err := Run(ctx, to.api, o)
	says(t, err, "canceled")
	from.do(http.MethodDelete, "", "queues", from.vhost, "empty")

	to.restart()
	to.migrateFrom(from, func(o *Options) { o.DryRun = true }).has(t, "log", 15, 0, "")
	to.migrateFrom(from).has(t, "log", 15, 0, "")
	to.migrateFrom(from).has(t, "log", 0, 0, "")
	equal(t, "the copy", to.followLog()(25), from.followLog()(25))

	to.publish(plain("log", "here"))
	from.publish(plain("log", "there"))
	says(t, to.migrateFrom(from).Notes, "by +1 from offset 25 there")
	equal(t, "the last", string(to.followLog()(27)[26].Body), "there")
	var topic apitypes.Topic
	must(t, to.api.Get(t.Context(), nodeclient.Path("usagi", "topics", to.vhost, "log"), &topic))
	equal(t, "messages and groups", [2]int{int(topic.Messages), len(topic.Groups)}, [2]int{27, 0})

	from.do(http.MethodDelete, "", "queues", from.vhost, "log")
	from.declare("log", stream)
	from.publish(plain("log", "anew"))
	says(t, to.migrateFrom(from).of("log").Reason, "made anew")
}

func TestAStreamKeepsItsOffsetsThoughItsStartIsGone(t *testing.T) {
	from, to := pair(t)
	from.declare("log", stream+`, "x-max-length-bytes": 50000, "x-stream-max-segment-size-bytes": 5000`)
	for range 12 {
		from.publish(plain("log", strings.Repeat("x", 10_000)))
	}
	first := func() uint64 { return from.followLog()(1)[0].Offset }
	for began := time.Now(); first() < 7 && time.Since(began) < statisticsLag; { // until the last trim, which must not fall in the copy
		time.Sleep(10 * time.Millisecond)
	}
	to.define(`{"vhosts": [{"name": "VHOST"}], "permissions": [{"vhost": "VHOST", "user": "guest", "configure": "", "write": ".*", "read": ".*"}]}`)
	to.declare("log", stream)
	waiting := to.followLog()

	report := to.migrateFrom(from)
	n := report.of("log").Moved
	theirs, ours := from.followLog()(n), waiting(n)
	equal(t, "some are gone", n < 12, true)
	for i, m := range ours {
		equal(t, "the offset", m.Offset, theirs[0].Offset+uint64(i))
		if m.Offset != theirs[i].Offset { // RabbitMQ leaves a gap in each segment
			says(t, report.Notes, fmt.Sprintf("by %d from offset %d there", int(m.Offset-theirs[i].Offset), theirs[i].Offset))
		}
	}
	to.restart()
	next := plain("log", "next")
	to.publish(next)
	next.Offset = ours[n-1].Offset + 1
	equal(t, "after a restart", to.followLog()(n+1), append(ours, next))
}

func TestAStreamThatHadMoreThanItsLimitIsNamed(t *testing.T) {
	from, to := pair(t)
	for _, name := range []string{"over", "within"} {
		from.declare(name, stream)
		from.publish(plain(name, "ten bytes."))
	}
	from.alter("/api/queues", func(q entry) {
		q["arguments"] = entry{"x-max-length-bytes": map[any]int{"over": 9, "within": 10}[q["name"]]}
	})
	says(t, to.migrateFrom(from).Notes, "catch up there [queue 'over' in vhost '"+from.vhost+"': 10 bytes, with a limit of 9]")
}
