package doctor

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func (w *ward) commit(group, stream string, offset int64) {
	w.Helper()
	w.must(w.broker.CommitOffsets(w.Context(), "/", []shard.CommittedOffset{{Stream: w.broker.Catalog().Queue("/", stream).ID, Group: group, Offset: offset}})[0])
}

func (w *ward) append(stream string, messages, size int) {
	w.Helper()
	w.must(w.Confirm(false))
	for range messages {
		confirm, err := w.PublishWithDeferredConfirm("", stream, false, false, amqp.Publishing{Body: make([]byte, size)})
		w.must(err)
		confirm.Wait()
	}
}

func TestAGroupIsFoundBeforeAndAfterAgeOvertakesIt(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("log", amqp.Table{"x-queue-type": "stream", "x-max-age": "100s"})
		w.append("log", 3, 1)
		w.commit("slow", "log", 1)
		w.commit("quick", "log", 3)
		w.commit("unplaced", "log", -1)
		time.Sleep(75 * time.Second)
		w.append("log", 1, 1)
		w.finds()
		time.Sleep(10 * time.Second)
		w.finds("group_near_retention slow: messages are kept for 1m40s")
		time.Sleep(30 * time.Second)
		if f := w.finds("group_behind_retention slow: 2 offsets in 1 partition").Findings; len(f) > 0 && f[0].Severity != apitypes.Warning {
			t.Errorf("it is only a %s", f[0].Severity)
		}
		w.must(w.broker.Catalog().Define(catalog.Definitions{
			Users: []catalog.User{{Name: "ada"}}, Grants: []catalog.Grant{{User: "ada", Vhost: "/", Permissions: catalog.Permissions{Write: ".*"}}},
		}))
		w.scope.User = catalog.InternalUser("ada")
		w.finds()
		w.scope.User = catalog.Owner
		w.commit("slow", "log", 3)
		w.finds()
	})
}

func TestAGroupIsFoundBeforeSizeOvertakesIt(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("sized", amqp.Table{"x-queue-type": "stream", "x-max-length-bytes": 10_000})
		w.commit("slow", "sized", 0)
		w.commit("quick", "sized", 5)
		w.append("sized", 7, 1000)
		w.finds()
		w.append("sized", 2, 1000)
		w.finds("group_near_retention slow: 9.8 KiB is kept")
	})
}
