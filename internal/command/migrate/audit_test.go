package migrate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// alter has the source's HTTP API change the object that it returns at a path, or each in the list there.
func (s *site) alter(path string, change func(entry)) {
	behind, _ := url.Parse(s.http)
	forward := httputil.NewSingleHostReverseProxy(behind)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			forward.ServeHTTP(w, r)
			return
		}
		got := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		forward.ServeHTTP(got, r)
		var answer any
		_ = json.Unmarshal(got.Body.Bytes(), &answer)
		items, isList := answer.([]any)
		if !isList {
			items = []any{answer}
		}
		for _, item := range items {
			change(entryOf(item))
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	s.t.Cleanup(proxy.Close)
	s.http = (&url.URL{Scheme: "http", User: behind.User, Host: proxy.Listener.Addr().String()}).String()
}

func TestWhatIsNotReadyIsLeftAllTheSame(t *testing.T) {
	from, to := pair(t)
	for _, name := range []string{"dead letters", "no figures", "got"} {
		from.declare(name, "")
		from.publish(numbered(name, 0, 3)...)
	}
	other := from.connect()
	_, err := amqpclient.Call[*amqpwire.QueueDeclareOk](other.Conn, &amqpwire.QueueDeclare{Queue: "private", Exclusive: true})
	must(t, err)
	from.publish(numbered("private", 0, 2)...)
	must(t, other.get("got", 2, func(*delivery) {}))
	from.alter("/api/queues", func(q entry) {
		switch all, _ := q["messages"].(float64); q.text("name") {
		case "dead letters":
			q["messages"] = all + 95
		case "no figures":
			delete(q, "messages")
		}
	})
	for _, dry := range []bool{true, false} {
		report := to.migrateFrom(from, func(o *Options) { o.DryRun = dry })
		report.has(t, "dead letters", 3, 95, "at-least-once dead letters")
		report.has(t, "no figures", 3, 0, "does not say")
		report.has(t, "got", 1, 2, "not acked")
		report.has(t, "private", 0, 2, "exclusive")
		equal(t, "unfinished", report.Unfinished(), 4)
	}
}

func TestScheduledMessagesAreLeftWhetherOrNotTheSourceHasThemAmongItsMessages(t *testing.T) {
	from, to := pair(t)
	from.declare("shared", "")
	_, err := amqpclient.Call[*amqpwire.QueueDeclareOk](from.connect().Conn, &amqpwire.QueueDeclare{Queue: "private", Exclusive: true})
	must(t, err)
	for _, queue := range []string{"shared", "shared", "private"} {
		from.publish(with(t, plain(queue, ""), header("x-deliver-after", fieldtable.Int32(3_600_000))))
	}
	for _, among := range []bool{false, true} {
		from.alter("/api/queues", func(q entry) {
			if among {
				q["messages"] = q["messages_delayed"]
			}
		})
		report := to.migrateFrom(from, func(*Options) {})
		report.has(t, "shared", 0, 2, "wait there for a delay")
		report.has(t, "private", 0, 1, "exclusive")
	}
}

func TestMessagesInADelayedExchangeAreLeft(t *testing.T) {
	t.Parallel()
	from, to := start(t), start(t)
	for _, name := range []string{"later", "idle"} {
		from.do(http.MethodPut, `{"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}`, "exchanges", "/", name)
	}
	m := with(t, plain("k", ""), header("x-delay", fieldtable.Int32(3_600_000)))
	m.Exchange = []byte("later")
	from.publish(m, m)
	report := to.migrateFrom(from)
	report.has(t, "later", 0, 2, "cannot be read")
	says(t, report.Problems(), "exchange 'later'")
	equal(t, "unfinished", report.Unfinished(), 1)

	cluster := migration{source: &source{nodes: 3}}
	says(t, cluster.whyDelayed(listing{Delayed: optionalInt{given: true}}), "counts only its own")
	says(t, cluster.whyDelayed(listing{}), "does not say")
}

func TestTheBatchOfAKilledRunIsNotTakenForHeldMessages(t *testing.T) {
	from, to := pair(t)
	from.declare("q", "")
	var listings atomic.Int32
	from.alter("/api/overview", func(overview entry) { delete(overview, "usagi_version") })
	from.alter("/api/queues", func(q entry) {
		if q["vhost"] == from.vhost && listings.Add(1) <= 2 {
			q["messages"], q["messages_unacknowledged"] = 1000, 1000
		}
	})
	to.migrateFrom(from).has(t, "q", 0, 0, "")
	equal(t, "listings", listings.Load(), 3)
}

func TestWhatHappensToTheSourceDuringTheRunIsTold(t *testing.T) {
	from, to := pair(t)
	for _, name := range []string{"a", "deleted", "empty"} {
		from.declare(name, "")
	}
	from.declare("log", stream)
	from.do(http.MethodPut, `{"durable": false}`, "queues", from.vhost, "moved last")
	from.publish(plain("a", ""), plain("deleted", ""), plain("deleted", ""), plain("log", ""), plain("moved last", ""))
	done := 0
	report := to.migrateFrom(from, func(o *Options) {
		o.Progress = func(p Progress) {
			if p.Moved == done {
				return
			}
			done = p.Moved
			switch done {
			case 1:
				from.do(http.MethodDelete, "", "queues", from.vhost, "deleted")
				from.do(http.MethodDelete, "", "queues", from.vhost, "empty")
			case 3:
				from.publish(numbered("log", 0, 4)...)
			}
		}
	})
	report.has(t, "deleted", 0, 0, "had 2 to move")
	report.has(t, "empty", 0, 0, "")
	report.has(t, "log", 1, 4, "stop its publishers")
}
