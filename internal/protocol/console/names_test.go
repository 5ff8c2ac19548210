package console_test

import (
	"encoding/json"
	"html"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/protocol/console"
)

const hostile = "\"'><img src=x onerror=alert(1)>\x1b[31m\u202e&amp;"

var oddNames = []string{hostile, ".", "..", "%", "a/b?c=d#e+f %2F", "\ttab ", strings.Repeat("W", 255)}

// populate uses one name for a thing of every kind, in a vhost of that name.
func (s site) populate(name string) {
	s.Helper()
	quoted, _ := json.Marshal(name)
	fill := strings.NewReplacer("NAME", url.PathEscape(name), "TEXT", string(quoted)).Replace
	for _, line := range []string{
		`PUT vhosts/NAME {"description":TEXT,"tags":[TEXT]}`,
		`PUT users/NAME {"password":"x","tags":[TEXT]}`,
		`PUT permissions/NAME/NAME {"configure":"","write":"","read":"\u202e<img"}`,
		`PUT exchanges/NAME/NAME {"type":"topic","arguments":{TEXT:TEXT}}`,
		`PUT topic-permissions/NAME/NAME {"exchange":TEXT,"write":"","read":""}`,
		`PUT queues/NAME/NAME {"arguments":{TEXT:TEXT,"x-max-length":2}}`,
		`PUT policies/NAME/NAME {"pattern":".","definition":{"dead-letter-exchange":"amq.fanout","dead-letter-routing-key":TEXT}}`,
		`PUT queues/NAME/dead {}`,
		`PUT parameters/shovel/NAME/NAME {"value":{"src-uri":"amqp:///NAME","src-exchange":"amq.match","src-exchange-key":TEXT,"dest-uri":"amqp:///NAME","dest-exchange":"none"}}`,
		`POST usagi/topics/NAME/log {"partitions":2,"arguments":{TEXT:TEXT}}`,
		`POST usagi/groups/NAME/NAME/reset {"topic":"log","to":"earliest"}`,
		`POST bindings/NAME/e/amq.fanout/q/dead {}`,
		`POST bindings/NAME/e/NAME/q/NAME {"routing_key":TEXT,"arguments":{TEXT:TEXT}}`,
	} {
		s.api(fill(line))
	}
	ch := s.dial(name, name)
	must(s, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume(name, name, false, false, false, false, nil)
	must(s, err)
	m := amqp.Publishing{Body: []byte(name), Type: name, Headers: amqp.Table{name: name}}
	must(s, ch.Publish(name, name, false, false, m))
	<-deliveries
	for _, key := range []string{hostile + "!", name, name, name} {
		must(s, ch.Publish(name, key, false, false, m))
	}
	eventually(s, "one overflows", func() bool { return strings.Contains(s.api(fill("GET queues/NAME/dead")), `"messages":1`) })
}

// crawl follows links, and checks one page for each shape that an address has.
func (v visitor) crawl(from string, check func(address string, p page)) {
	v.Helper()
	seen := map[string]bool{}
	for addresses := []string{from}; len(addresses) > 0; addresses = addresses[1:] {
		p := v.get(addresses[0]).is(200)
		if p.Header.Get("Content-Disposition") != "" {
			continue
		}
		check(addresses[0], p)
		for _, a := range anchors.FindAllStringSubmatch(p.html, -1) {
			link, err := url.Parse(html.UnescapeString(a[1]))
			must(v, err)
			query := link.Query()
			shape := link.Path + strings.Join(slices.Sorted(maps.Keys(query)), " ") + query.Get("do") + query.Get("state")
			if link.Path == "messages" || link.Path == "transfer" || link.Path == "queue" || link.Path == "exchange" || link.Path == "user" {
				shape += query.Get("name")
			}
			if link.Path != "" && !strings.Contains(shape, "sort") && !strings.Contains(shape, "period") && !seen[shape] {
				seen[shape], addresses = true, append(addresses, link.String())
			}
		}
	}
}

func TestEveryLinkWorksAndEveryNameStaysText(t *testing.T) {
	for _, name := range oddNames {
		s := start(t)
		s.api("DELETE vhosts/%2F")
		s.populate(name)
		unseen, v := console.PagesWithLinks(), s.logIn("guest")
		check := func(address string, p page) {
			path, _, _ := strings.Cut(strings.TrimPrefix(address, "./"), "?")
			delete(unseen, path)
			if strings.Contains(p.html, "<img src=x") || strings.Contains(p.html, "ZgotmplZ") || termsafe.Text(p.html) != p.html {
				t.Errorf("%s does not keep %q as text", address, name)
			}
		}
		v.crawl("", check)
		odd := url.QueryEscape(name)
		for _, address := range []string{
			"queues?filter=" + odd, "map?queue=x" + odd, "messages?name=dead&grep=x" + odd, "messages?name=dead&state=" + odd, "queue?name=x" + odd,
			"explain?exchange=" + odd + "&key=" + odd, "transfer?name=dead&do=move&all=1&to=" + odd, "drops?kind=queue&name=" + odd, "queues?vhost=x" + odd,
		} {
			check(address, v.get(address))
		}
		if len(unseen) > 0 {
			t.Errorf("no link leads to %v", unseen)
		}

		v.get("publish?exchange=" + odd + "&key=" + odd).submit().says("Published")
		v.get("shovels").follow("Restart").submit().says("Restarted").follow("Delete").submit().says("Deleted", "There are no shovels")
		v.get("declare-queue").submit("name", "new").says("Declared")
		v.get("queue?name=" + odd).follow("Unbind").submit().says("Unbound").follow("Delete").submit().says("Deleted")
		s.lacks("queues/" + url.PathEscape(name) + "/" + url.PathEscape(name))
	}
}

func TestANameThatIsAWordOfTheAPIIsStillAName(t *testing.T) {
	s := start(t)
	s.api("PUT vhosts/detailed {}", "PUT queues/detailed/inside {}", "PUT queues/%2F/outside {}")
	s.addUser("without-permissions", "monitoring", "")
	v := s.logIn("guest")
	v.get("queues?vhost=detailed").says("inside").omits("outside")
	v.get("delete-vhost?name=detailed").says("1 vhost and 1 queue")
	v.get("user?name=without-permissions").is(200).says("Tags monitoring")
	s.holds("queues/detailed", "inside", "outside")
}
