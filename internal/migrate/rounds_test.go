package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/usagi-mq/usagi/internal/client"
)

func TestTheBatchOfAKilledRunIsNotTakenForHeldMessages(t *testing.T) {
	t.Parallel()
	var unacked atomic.Int64
	unacked.Store(1000)
	lagging := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `[{"vhost": "/", "name": "q", "messages_unacknowledged": %d}]`, unacked.Swap(0))
	}))
	defer lagging.Close()
	q := newQueue(listed{Vhost: "/", Name: "q"})
	m := migration{source: &source{api: reach(t, client.Target{URL: lagging.URL}), lag: listedWithin}, queues: []*queue{q}}
	must(t, m.settleUp(t.Context()))
	equal(t, "the queue", q.Queue, Queue{Vhost: "/", Name: "q", Type: "classic"})
}
