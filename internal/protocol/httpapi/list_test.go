package httpapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func TestPagingFilteringAndSorting(t *testing.T) {
	s := start(t)
	s.prepare("PUT vhosts/v", "PUT queues/v/a", "PUT queues/%2F/Mail", `PUT queues/%2F/jobs {"arguments":{"x-max-length":100}}`,
		`PUT queues/%2F/mail.dead {"durable":true,"arguments":{"x-max-length":20}}`)
	s.publish("jobs", strings.Split("0123456789", "")...)
	s.publish("Mail", "1", "2")
	for query, names := range map[string]string{
		"":                                  "Mail jobs mail.dead a",
		"sort=name":                         "Mail a jobs mail.dead",
		"sort_reverse=true":                 "a mail.dead jobs Mail",
		"sort=messages":                     "mail.dead a Mail jobs",
		"sort=durable":                      "Mail jobs a mail.dead",
		"sort=arguments.x-max-length":       "Mail a mail.dead jobs",
		"sort=nothing.at.all":               "Mail jobs mail.dead a",
		"page=1&page_size=3":                "Mail jobs mail.dead",
		"page=2&page_size=3":                "a",
		"page=1&name=MAIL":                  "Mail mail.dead",
		"page=1&name=.":                     "mail.dead",
		"page=1&name=^(?!m)&use_regex=true": "jobs a",
		"page=1&name=none":                  "",
		"page=1&page_size=2&sort=message_stats.publish&sort_reverse=true": "jobs Mail",
	} {
		s.call("GET queues?" + query).lists(strings.Fields(names)...)
	}
	s.call("GET queues?page=2&page_size=1&name=mail&columns=name").equals(
		`{"items":[{"name":"mail.dead"}],"item_count":1,"filtered_count":2,"total_count":4,"page":2,"page_count":2,"page_size":1}`)
}

func TestAQueueWithNoOldestMessageSortsAsTheYoungest(t *testing.T) {
	s := start(t)
	s.prepare("PUT queues/%2F/a", "PUT queues/%2F/b", "PUT queues/%2F/c")
	s.publish("b", "1")
	s.call("GET queues?oldest=true&sort=oldest_ready_at").lists("b", "a", "c")
	s.call("GET queues?oldest=true&sort=oldest_ready_at&sort_reverse=true").lists("c", "a", "b")
}

func TestAFilterThatWouldTakeForEverIsRefused(t *testing.T) {
	s := start(t)
	s.prepare("PUT queues/%2F/" + strings.Repeat("a", 60) + "!")
	s.call("GET queues?page=1&use_regex=true&name=^(a|aa)%2B$").is(400).says("takes too long")
}

func TestColumnsAndStatistics(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"arguments":{"x-max-length":5}}`)
	s.publish("q", "one")
	const figures = "&columns=name,messages,consumers"
	for query, wanted := range map[string]string{
		"columns=name,message_stats.publish,arguments.x-max-length,nothing": `{"name":"q","message_stats":{"publish":1},"arguments":{"x-max-length":5}}`,
		"columns=arguments.x-max-length,arguments":                          `{"arguments":{"x-max-length":5,"x-queue-type":"classic"}}`,
		"disable_stats=false" + figures:                                     `{"name":"q","messages":1,"consumers":0}`,
		"disable_stats=true" + figures:                                      `{"name":"q"}`,
		"disable_stats=true&enable_queue_totals=true" + figures:             `{"name":"q","messages":1}`,
	} {
		s.call("GET queues/%2F/q?" + query).equals(wanted)
		s.call("GET queues?" + query).equals("[" + wanted + "]")
	}
}

// manyQueues has ten thousand, and a message in every tenth.
func manyQueues(b *testing.B) site {
	s := start(b)
	var d catalog.Definitions
	for i := range 10_000 {
		d.Queues = append(d.Queues, catalog.In[catalog.QueueSpec]{Vhost: "/", Spec: catalog.QueueSpec{Name: fmt.Sprint("queue.", i), Durable: true}})
	}
	must(b, s.broker.Catalog().Define(d))
	for i := 0; i < len(d.Queues); i += 10 {
		s.publish(d.Queues[i].Spec.Name, "body")
	}
	return s
}

func BenchmarkTenThousandQueues(b *testing.B) {
	s := manyQueues(b)
	for _, c := range []struct{ name, path string }{
		{"page", "queues?page=50"},
		{"sorted page", "queues?page=1&sort=message_stats.publish_details.rate&sort_reverse=true"},
		{"filtered page", "queues?page=1&name=7.*7$&use_regex=true"},
		{"page by age", "queues?page=1&oldest=true&sort=oldest_ready_at"},
		{"overview", "overview"},
		{"doctor", "usagi/doctor"},
		{"all", "queues"},
	} {
		b.Run(c.name, func(b *testing.B) {
			s.TB = b
			b.ReportAllocs()
			for b.Loop() {
				s.call("GET " + c.path).is(200)
			}
		})
	}
	b.Run("sample", func(b *testing.B) {
		b.ReportAllocs()
		sampled := &Server{broker: s.broker}
		for now := int64(samplePeriod); b.Loop(); now += samplePeriod {
			sampled.sample(now)
		}
	})
}
