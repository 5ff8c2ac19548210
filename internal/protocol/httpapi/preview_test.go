package httpapi

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// preview makes the dry run of a call.
func (s site) preview(line string) (found apitypes.Preview) {
	s.Helper()
	must(s, json.Unmarshal([]byte(s.call(strings.Replace(line, " ", " usagi/preview/", 1)).is(200).text), &found))
	return found
}

// previews wants a line for each change.
func (s site) previews(line string, want ...string) {
	s.Helper()
	var got []string
	for _, c := range s.preview(line).Changes {
		parts := []string{c.Action, c.Kind, c.Name, c.Gist()}
		for _, f := range c.Fields {
			parts = append(parts, "["+f.String()+"]")
		}
		got = append(got, strings.Join(strings.Fields(strings.Join(append(parts, c.Notes...), " ")), " "))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.Errorf("%s would\n%s\nwant\n%s", line, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestNoPreviewChangesAnything(t *testing.T) {
	s := start(t)
	s.addUser("x", "", "%2F")
	s.prepare("PUT vhosts/x {}", "PUT queues/x/x {}", "PUT exchanges/x/x {}", "POST bindings/x/e/x/q/x {\"routing_key\":\"x\"}", "POST bindings/x/e/x/e/x {\"routing_key\":\"x\"}",
		`PUT policies/x/x {"pattern":"x","definition":{"max-length":5}}`, `PUT operator-policies/x/x {"pattern":"x","definition":{"max-length":5}}`,
		`PUT parameters/shovel/x/x {"value":{"src-uri":"amqp:///x","src-queue":"x","dest-uri":"amqp:///x","dest-queue":"x"}}`)
	const body = `{"pattern":"y","definition":{"max-length":1},"configure":"","write":"","read":"","exchange":"x","tags":"monitoring",` +
		`"value":{"src-uri":"amqp://","src-queue":"y","dest-uri":"amqp://"},"queues":[{"vhost":"x","name":"y"}]}`
	s.prepare("PUT permissions/x/x "+everything, `POST usagi/topics/x/t {"partitions":1}`)
	conn, _ := s.dial("/")
	before := s.call("GET definitions").text
	for _, r := range previewRoutes {
		path := strings.NewReplacer("{component}", "shovel", "{connection}", nameOf(conn), "{topic}", "t").Replace(r.pattern)
		body := body
		if strings.HasSuffix(path, "/configs") {
			body = `{"configs":{"retention.ms":1}}`
		}
		if r.method == "POST" {
			path = strings.Replace(path, "{name}", "new", 1)
		}
		s.call(r.method + " " + wildcard.ReplaceAllString(path, "x") + " " + body).is(200).says(`"action"`)
		if !slices.ContainsFunc(allRoutes, func(other route) bool {
			return other.method == r.method && other.needs == r.needs && other.pattern == strings.Replace(r.pattern, "/usagi/preview", "", 1)
		}) {
			t.Errorf("%s is the dry run of no route", r.pattern)
		}
	}
	if after := s.call("GET definitions").text; after != before || conn.IsClosed() {
		t.Errorf("the definitions were\n%s\nand are\n%s", before, after)
	}
}

func TestAPolicyCostsWhatItsPreviewCounted(t *testing.T) {
	s, random := start(t), rand.New(rand.NewPCG(15, 1))
	_, ch := s.dial("/")
	must(t, ch.Confirm(false))
	for round := range 30 {
		name := fmt.Sprint("q", round)
		arguments := []amqp.Table{nil, {"x-max-priority": 3}, {"x-queue-type": "quorum"}}[round%3]
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		must(t, err)
		count := 1 + random.IntN(300)
		for range count {
			must(t, ch.Publish("", name, false, false, amqp.Publishing{Body: make([]byte, random.IntN(900)), Priority: uint8(random.IntN(4)), DeliveryMode: 2}))
		}
		s.await("GET queues/%2F/"+name+"?columns=messages", fmt.Sprintf(`{"messages":%d}`, count))
		limits := []string{fmt.Sprintf(`"max-length":%d`, random.IntN(300)), fmt.Sprintf(`"max-length-bytes":%d`, random.IntN(100_000))}
		limits = [][]string{limits, limits[:1], limits[1:]}[random.IntN(3)]
		change := fmt.Sprintf(`PUT policies/%%2F/%s {"pattern":"^%[1]s$","definition":{%s}}`, name, strings.Join(limits, ","))
		found := s.preview(change)
		s.prepare(change)
		left, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		must(t, err)
		if found.Estimated || found.Discarded != count-left.Messages {
			t.Errorf("%s left %d of %d, but its preview said: %s", change, left.Messages, count, found.Summary)
		}
	}
}

func TestThePreviewOfAPolicy(t *testing.T) {
	s := start(t)
	s.prepare("PUT queues/%2F/jobs {}", "PUT queues/%2F/mail {}", "PUT queues/%2F/dead {}", `PUT exchanges/%2F/jobs {}`,
		`PUT policies/%2F/low {"pattern":"jobs|mail","apply-to":"queues","definition":{"max-length":1,"overflow":"reject-publish"}}`,
		`PUT policies/%2F/high {"pattern":"jobs|mail","apply-to":"queues","priority":1,"definition":{"max-length":9,"dead-letter-exchange":"amq.fanout"}}`)
	s.publish("jobs", "1", "2", "3", "4")
	s.previews("DELETE policies/%2F/high", "delete policy high",
		`change queue jobs [policy: "high" → "low"] [dead-letter-exchange: "amq.fanout" → none] [max-length: 9 → 1] [overflow: "reject-publish"] It has no dead-letter`,
		"change queue mail [")
	s.prepare(`PUT policies/%2F/low {"pattern":"jobs|mail","apply-to":"queues","definition":{"max-length":1}}`)
	s.previews("DELETE policies/%2F/high", "change queue jobs 3 discarded", "delete policy high", "change queue mail [")

	const edit = `PUT policies/%%2F/high {"pattern":"jobs","priority":1,"definition":{%s}}`
	for definition, want := range map[string]string{
		`"max-length":2,"dead-letter-exchange":"amq.fanout"`:                        "2 discarded",
		`"max-length":2,"dead-letter-exchange":"none"`:                              "2 discarded",
		`"max-length":2,"dead-letter-exchange":"","dead-letter-routing-key":"gone"`: "2 discarded",
		`"max-length":2,"dead-letter-exchange":"","dead-letter-routing-key":"dead"`: "2 dead-lettered",
		`"expires":60000`: "4 discarded",
		`"message-ttl":0`: "",
	} {
		if got := s.preview(fmt.Sprintf(edit, definition)).Gist(); got != want {
			t.Errorf("%s costs %q, not %q", definition, got, want)
		}
	}
	s.previews(`PUT policies/%2F/x {"pattern":"^jobs","apply-to":"exchanges","definition":{"alternate-exchange":"spare"}}`, "add policy x", `change exchange jobs [policy: "x"]`)
	s.previews(`PUT operator-policies/%2F/lid {"pattern":"^j","definition":{"max-length":0}}`, `change queue jobs 4 discarded [operator policy: "lid"] [max-length: 9 → 0]`, "add operator policy")
	s.previews(`PUT policies/%2F/low {"pattern":"jobs|mail","apply-to":"queues","definition":{"max-length":1}}`)
	s.call(`PUT usagi/preview/policies/%2F/bad {"pattern":"(","definition":{"max-length":1}}`).is(400).says("pattern")
	s.call("GET queues?policy=high&columns=name").says(`[{"name":"jobs"},{"name":"mail"}]`)
	s.call("GET queues?policy=&columns=name").says(`[{"name":"dead"}]`)
	s.call("GET policies?governed=true&columns=name,queues").says(`[{"name":"high","queues":2},{"name":"low","queues":0}]`)
}

func TestThePreviewOfRetention(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/log {"durable":true,"arguments":{"x-queue-type":"stream","x-stream-max-segment-size-bytes":1000}}`)
	for range 40 {
		s.publish("log", strings.Repeat("x", 300))
	}
	const change = `PUT policies/%2F/short {"pattern":"log","definition":{"max-length-bytes":3000}}`
	found := s.preview(change)
	if found.Discarded < 20 {
		t.Fatal(found.Summary)
	}
	s.prepare(change)
	s.await("GET queues/%2F/log?columns=messages", fmt.Sprintf(`{"messages":%d}`, 40-found.Discarded))
}

func TestThePreviewOfADeletionFollowsWhatGoesWithIt(t *testing.T) {
	s := start(t)
	s.prepare(`PUT exchanges/%2F/later {"type":"x-delayed-message","auto_delete":true,"arguments":{"x-delayed-type":"fanout"}}`, "PUT queues/%2F/q {}",
		`PUT exchanges/%2F/failed {"type":"fanout"}`, `PUT exchanges/%2F/orders {"arguments":{"alternate-exchange":"failed"}}`,
		`PUT queues/%2F/jobs {"arguments":{"x-dead-letter-exchange":"failed"}}`, `PUT queues/%2F/mail {"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"q"}}`,
		"POST bindings/%2F/e/later/q/q {}", "POST bindings/%2F/e/failed/q/q {}",
		`PUT parameters/shovel/%2F/s {"value":{"src-uri":"amqp://","src-queue":"jobs","dest-uri":"amqp://","dest-exchange":"failed"}}`,
		`POST exchanges/%2F/later/publish {"routing_key":"","properties":{"headers":{"x-delay":900000}},"payload":"","payload_encoding":"string"}`)
	s.publish("q", "1", "2")
	s.previews("DELETE exchanges/%2F/failed", "delete exchange failed", "affect exchange orders Its alternate exchange 'failed' is deleted",
		"affect queue jobs Its dead-letter exchange 'failed' is deleted", "affect shovel s Its destination is the exchange 'failed'")
	s.previews("DELETE bindings/%2F/e/later/q/q/~", "delete exchange later 1 discarded It is auto-delete", "delete binding later → q")
	s.previews("DELETE bindings/%2F/e/failed/q/q/~", "delete binding", "affect exchange orders Its alternate exchange 'failed' has no binding left", "affect queue jobs")
	s.previews("DELETE queues/%2F/q", "delete queue q 2 discarded", "delete exchange later 1 discarded", "affect exchange orders", "affect queue jobs",
		"affect queue mail Its dead letters go to the queue 'q'")
	if found := s.preview("DELETE vhosts/%2F"); found.Summary != "This discards 3 messages for good." {
		t.Error(found.Summary)
	}
	s.call("DELETE usagi/preview/exchanges/%2F/amq.topic").is(401).says("system exchange")
	s.prepare(`PUT users/ada {"password":"ada","tags":"management"}`, `PUT permissions/%2F/ada {"configure":"^mail$","write":"","read":"^q"}`)
	s.as("ada").call("DELETE usagi/preview/queues/%2F/q").is(401)
	s.as("ada").previews("DELETE queues/%2F/mail", "delete queue mail")
	s.as("ada").call("GET usagi/permitted/%2F?name=q").says(`{"configure":false,"write":false,"read":true}`)
	s.as("ada").call("GET usagi/permitted/%2F").says(`{"configure":true,"write":false,"read":true}`)
}

func TestThePreviewOfAnImport(t *testing.T) {
	s := start(t)
	s.addUser("ada", "management", "%2F")
	s.prepare(`PUT queues/%2F/jobs {"durable":true}`, `PUT policies/%2F/p {"pattern":"^j","definition":{"max-length":9}}`, `PUT vhost-limits/%2F/max-queues {"value":5}`,
		`PUT global-parameters/site {"value":{"a":1}}`, `PUT topic-permissions/%2F/ada {"exchange":"amq.topic","write":"a","read":"b"}`, "POST bindings/%2F/e/amq.topic/q/jobs {}",
		`PUT parameters/shovel/%2F/s {"value":{"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://"}}`)
	s.publish("jobs", "1", "2", "3")
	s.previews("POST definitions " + s.call("GET definitions").text)
	const file = `POST definitions {"vhosts":[{"name":"shop"}],"users":[{"name":"ada","tags":"administrator"},{"name":"bob","password":"hunter2","tags":""}],
		"permissions":[{"user":"ada","vhost":"/","configure":"","write":".*","read":".*"}],
		"policies":[{"vhost":"/","name":"p","pattern":"^j","definition":{"max-length":1}}],
		"parameters":[{"vhost":"/","component":"shovel","name":"s","value":{"src-uri":"amqp://u:hunter2@far.invalid","src-queue":"a","dest-uri":"amqp://"}}],
		"queues":[{"vhost":"/","name":"jobs","durable":false},{"vhost":"shop","name":"carts"}],
		"bindings":[{"vhost":"shop","source":"amq.topic","destination":"carts","destination_type":"queue","routing_key":"#"}]}`
	s.previews(file, "change queue jobs 2 discarded [max-length: 9 → 1]", "add vhost shop",
		`change user ada [tags: ["management"] → ["administrator"]] The password is cleared`, "add user bob", `change permissions ada [configure: ".*" → ""]`,
		"change policy p [max-length: 9 → 1]", "add queue carts", "add binding amq.topic → carts",
		`change shovel s [src-uri: "amqp://" → "amqp://u:xxxxx@far.invalid"] It has another source`, "skip queue jobs It exists, and stays as it is")
	if text := s.call(strings.Replace(file, " ", " usagi/preview/", 1)).text; strings.Contains(text, "hunter2") {
		t.Errorf("a password is in %s", text)
	}
	s.call(`POST usagi/preview/definitions {"bindings":[{"vhost":"/","source":"none","destination":"jobs","destination_type":"queue"}]}`).is(400).says("none")
}

func TestTheLastAdministratorStays(t *testing.T) {
	s := start(t)
	s.prepare(`PUT users/locked {"password_hash":"","tags":"administrator"}`)
	for _, line := range []string{
		"DELETE users/guest", `POST users/bulk-delete {"users":["locked","guest"]}`, `PATCH usagi/users/guest {"tags":"monitoring"}`,
		`PUT users/guest {"password":"guest","tags":""}`, `PUT users/guest {"password_hash":"","tags":"administrator"}`, `POST definitions {"users":[{"name":"guest","password":"guest","tags":""}]}`,
	} {
		s.call(line).is(400).says("last administrator")
	}
	s.prepare(`POST definitions {"users":[{"name":"guest","password":"guest","tags":""},{"name":"ada","password":"ada","tags":"administrator"}]}`)
	s.as("ada").prepare(`PUT users/bob {"password":"bob","tags":"administrator"}`, "DELETE users/ada")
	must(t, s.broker.Catalog().DeleteUsers([]string{"bob"}, false))
}

func (s site) dropped() (total int) {
	tallies, _ := inspect.Discards(s.broker, inspect.DropFilter{Vhosts: []string{"/"}})
	for _, t := range tallies {
		total += int(t.Count)
	}
	return total
}

// costs wants the preview of a call to have a gist, and the call itself to discard what that counted.
func (s site) costs(line, gist string) {
	s.Helper()
	found, before := s.preview(line), s.dropped()
	if found.Gist() != gist {
		s.Fatalf("%s costs %q, not %q: %+v", line, found.Gist(), gist, found.Changes)
	}
	s.prepare(line)
	for deadline := time.Now().Add(20 * time.Second); s.dropped()-before != found.Discarded; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%s discarded %d, and its preview said %s", line, s.dropped()-before, gist)
		}
	}
}

func (s site) fill(queue, arguments string, count int) {
	s.Helper()
	s.queue(queue, arguments)
	s.publish(queue, slices.Repeat([]string{"m"}, count)...)
}

func TestAPreviewFollowsDeadLettersToWhereTheyAreLost(t *testing.T) {
	s := start(t)
	policy := func(pattern, definition string) string {
		return fmt.Sprintf(`PUT policies/%%2F/%s {"pattern":"^%[1]s","definition":{%s}}`, pattern, definition)
	}
	s.fill("full", "", 50)
	s.fill("small", `"x-max-length":10`, 8)
	s.costs(policy("full", `"max-length":5,"dead-letter-exchange":"","dead-letter-routing-key":"small"`), "43 discarded, 45 dead-lettered")

	s.fill("refused", "", 20)
	s.fill("strict", `"x-max-length":10,"x-overflow":"reject-publish"`, 8)
	s.costs(policy("refused", `"max-length":5,"dead-letter-exchange":"","dead-letter-routing-key":"strict"`), "13 discarded, 15 dead-lettered")

	s.fill("loop", "", 50)
	s.fill("loop.dead", "", 8)
	s.costs(policy("loop", `"max-length":10,"dead-letter-exchange":"","dead-letter-routing-key":"loop.dead"`), "38 discarded, 40 dead-lettered")

	s.queue("keyed", "")
	s.queue("headed", "")
	s.queue("kept", "")
	s.prepare(`POST bindings/%2F/e/amq.fanout/q/keyed {}`, `POST bindings/%2F/e/amq.fanout/q/headed {}`,
		`POST bindings/%2F/e/amq.topic/q/kept {"routing_key":"k0"}`, `POST bindings/%2F/e/amq.headers/q/kept {"arguments":{"n":1}}`)
	for i := range 24 {
		s.prepare(fmt.Sprintf(`POST exchanges/%%2F/amq.fanout/publish {"routing_key":"k%d","properties":{"headers":{"n":%d}},"payload":"","payload_encoding":"string"}`, i%2, i%4))
	}
	s.costs(policy("keyed", `"max-length":4,"dead-letter-exchange":"amq.topic"`), "10 discarded, 10 dead-lettered")
	s.costs(policy("headed", `"max-length":4,"dead-letter-exchange":"amq.headers"`), "15 discarded, 5 dead-lettered")
}

func TestAPreviewCountsWhatArrivalsPushOut(t *testing.T) {
	s := start(t)
	s.fill("held", `"x-max-length":5`, 5)
	conn, ch := s.dial("/")
	for range 3 {
		_, _, err := ch.Get("held", false)
		must(t, err)
	}
	s.publish("held", "a", "b")
	s.costs("DELETE connections/"+nameOf(conn), "2 discarded")

	s.fill("source", "", 30)
	s.previews(`PUT parameters/shovel/%2F/s {"value":{"src-uri":"amqp://","src-queue":"source","dest-uri":"amqp://","dest-queue":"held"}}`,
		"affect queue held 30 discarded", "add shovel s")
}

func TestAPreviewCountsTheDelayedMessagesThatLoseTheirWayOut(t *testing.T) {
	s := start(t)
	s.prepare(`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`, "PUT queues/%2F/a {}", "PUT queues/%2F/b {}",
		`POST bindings/%2F/e/later/q/a {"routing_key":"a"}`, `POST bindings/%2F/e/later/q/b {"routing_key":"b"}`)
	s.previews("DELETE queues/%2F/a", "delete queue a")
	s.prepare(`POST exchanges/%2F/later/publish {"routing_key":"b","properties":{"headers":{"x-delay":900000}},"payload":"","payload_encoding":"string"}`)
	s.previews("DELETE queues/%2F/a", "affect exchange later 1 at risk", "delete queue a")
	s.prepare("DELETE queues/%2F/a")
	s.previews("DELETE bindings/%2F/e/later/q/b/b", "affect exchange later 1 discarded It has no binding left", "delete binding")
}

func TestADryRunInTheQueryIsRefused(t *testing.T) {
	s := start(t)
	s.fill("q", "", 1)
	for _, line := range []string{"DELETE queues/%2F/q?dry_run=true", "DELETE queues/%2F/q/contents?dry-run", "DELETE usagi/queues/%2F/q?dryRun=1"} {
		s.call(line).is(400).says("usagi/preview/")
	}
	s.call("GET queues/%2F/q").has(`{"messages":1}`)
}

func TestAPublishSaysThatALimitHasNoRoomForIt(t *testing.T) {
	s := start(t)
	s.queue("none", `"x-max-length-bytes":2`)
	s.call(`POST exchanges/%2F/amq.default/publish {"routing_key":"none","properties":{},"payload":"abc","payload_encoding":"string"}`).has(`{"routed":true,"no_room_in":["none"]}`)
}

func TestAPreviewDoesNotCallARiskNoLoss(t *testing.T) {
	s := start(t)
	s.fill("source", "", 30)
	s.fill("bounded", `"x-max-length":12`, 5)
	s.queue("brief", `"x-message-ttl":0`)
	s.queue("later", "")
	for range 30 {
		s.prepare(`POST exchanges/%2F/amq.default/publish {"routing_key":"later","properties":{"headers":{"x-deliver-after":900000}},"payload":"","payload_encoding":"string"}`)
	}
	s.prepare(`PUT policies/%2F/cap {"pattern":"^new","definition":{"max-length":12}}`, `PUT exchanges/%2F/on {"type":"fanout"}`, "PUT queues/%2F/end {}",
		`PUT exchanges/%2F/delays {"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`, "POST bindings/%2F/e/delays/e/on {}", "POST bindings/%2F/e/on/q/end {}",
		`POST exchanges/%2F/delays/publish {"routing_key":"","properties":{"headers":{"x-delay":900000}},"payload":"","payload_encoding":"string"}`)
	shovel := func(from, to string) string {
		return `PUT parameters/shovel/%2F/s {"value":{"src-uri":"` + from + `","src-queue":"source","dest-uri":"amqp://",` + to + `}}`
	}
	for line, want := range map[string]string{
		shovel("amqp://", `"dest-queue":"new"`):                                         "18 discarded",
		shovel("amqp://", `"dest-queue":"other","dest-queue-args":{"x-max-length":10}`): "20 discarded",
		shovel("amqp://", `"dest-queue":"other"`):                                       "",
		shovel("amqp://", `"dest-queue":"brief"`):                                       "30 at risk",
		shovel("amqp://", `"dest-exchange":"amq.topic","ack-mode":"on-publish"`):        "30 at risk",
		shovel("amqp://u:p@far.invalid", `"dest-queue":"bounded"`):                      "cannot be counted",
		`PUT policies/%2F/p {"pattern":"^later","definition":{"max-length":10}}`:        "20 at risk",
		`PUT policies/%2F/p {"pattern":"^source","definition":{"max-length":10,"dead-letter-exchange":"none","dead-letter-strategy":"at-least-once"}}`: "20 dead-lettered",
		"DELETE queues/%2F/end": "1 at risk",
	} {
		if got := s.preview(line).Gist(); got != want {
			t.Errorf("%s costs %q, not %q", line, got, want)
		}
	}
}

func TestAPreviewWeighsDeadLettersAndKnowsTheirBlindCopies(t *testing.T) {
	s := start(t)
	s.queue("uneven", "")
	s.publish("uneven", slices.Repeat([]string{strings.Repeat("x", 1000)}, 4)...)
	s.publish("uneven", slices.Repeat([]string{"x"}, 10)...)
	s.fill("light", `"x-max-length-bytes":2500`, 100)
	s.costs(`PUT policies/%2F/a {"pattern":"^uneven","definition":{"max-length":10,"dead-letter-exchange":"","dead-letter-routing-key":"light"}}`,
		"about 102 discarded, about 4 dead-lettered")

	s.queue("blind", "")
	s.queue("kept", "")
	s.prepare(`POST bindings/%2F/e/amq.direct/q/kept {"routing_key":"copy"}`)
	for _, headers := range []string{`"BCC":["copy"]`, "", `"CC":["copy"]`, ""} {
		s.prepare(`POST exchanges/%2F/amq.default/publish {"routing_key":"blind","properties":{"headers":{` + headers + `}},"payload":"","payload_encoding":"string"}`)
	}
	s.costs(`PUT policies/%2F/b {"pattern":"^blind","definition":{"max-length":0,"dead-letter-exchange":"amq.direct"}}`, "2 discarded, 2 dead-lettered")
}
