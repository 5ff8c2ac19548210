package migrate

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

func TestQueuesThatExpireAreKeptInUse(t *testing.T) {
	t.Parallel()
	asked := make(chan string)
	node := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.URL.Path:
		case <-r.Context().Done():
		}
	}))
	defer node.Close()
	brief := newQueue(listing{Vhost: "v", Name: "brief"})
	brief.expires = 1
	m := migration{node: reach(t, nodeclient.Target{URL: node.URL}), queues: []*queue{newQueue(listing{Vhost: "v", Name: "lasting"}), brief}}
	defer m.keepInUse(t.Context())()
	for range 2 {
		equal(t, "asked after", <-asked, "/api/usagi/queues/v/brief/load")
	}
}

func TestQueuesThatExpireAreMovedFirst(t *testing.T) {
	from, to := pair(t)
	from.declare("a", "")
	from.declare("z", `"x-expires": 600000`)
	from.publish(plain("a", ""), plain("z", ""))
	to.migrateFrom(from, func(o *Options) {
		o.Progress = func(p Progress) {
			if p.Moved == 1 {
				equal(t, "moved first", to.depth("z"), 1)
			}
		}
	}).has(t, "a", 1, 0, "")
}
