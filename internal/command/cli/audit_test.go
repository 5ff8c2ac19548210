package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// audited has a line for each entry: who, by what, the action, the name and any count.
func (m *member) audited(filters string) (lines []string) {
	m.t.Helper()
	out := m.run("audit --json " + filters)
	var entries []apitypes.AuditEntry
	check(m.t, json.NewDecoder(strings.NewReader(out)).Decode(&entries))
	for _, e := range entries {
		line := strings.Join([]string{e.Who(), e.Protocol, e.Action, e.Name}, " ")
		if e.Messages != nil {
			line += fmt.Sprint(" ", *e.Messages)
		}
		lines = append(lines, line)
	}
	return lines
}

func (m *member) hasAudited(filters string, want ...string) {
	m.t.Helper()
	if got := m.audited(filters); !slices.Equal(got, want) {
		m.t.Errorf("audit %s on %s has\n%s\nwant\n%s", filters, m.name, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (m *member) api(login, method, path, body string) (status int) {
	request, err := http.NewRequestWithContext(m.t.Context(), method, "http://"+login+"@"+m.http+"/api/"+path, strings.NewReader(body))
	check(m.t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	check(m.t, err)
	reply.Body.Close()
	return reply.StatusCode
}

func (m *member) asGuest(method, path, body string) {
	m.t.Helper()
	if status := m.api("guest:guest", method, path, body); status >= 300 {
		m.t.Fatalf("%s %s: %d", method, path, status)
	}
}

// doHarm makes an administrator, removes messages in each way, and takes the definitions.
func doHarm(m *member) {
	t := m.t
	for range 2 { // the second time changes nothing
		m.asGuest("PUT", "users/eve", `{"password":"hunter2-secret","tags":"administrator"}`)
		m.asGuest("PUT", "vhosts/shop", "{}")
		m.asGuest("PUT", "permissions/shop/eve", `{"configure":".*","write":".*","read":".*"}`)
		m.asGuest("PUT", "global-parameters/key", `{"value":"value-secret"}`)
	}
	m.asGuest("PUT", "parameters/shovel/shop/out", `{"value":{"src-uri":"amqp:///shop","src-queue":"idle","src-predeclared":true,
		"dest-uri":"amqp://eve:uri-secret@`+m.amqp+`/shop","dest-queue":"idle","dest-predeclared":true}}`)
	m.asGuest("DELETE", "parameters/shovel/shop/out", "")

	conn, err := amqp.Dial("amqp://eve:hunter2-secret@" + m.amqp + "/shop")
	check(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	for queue, n := range map[string]int{"purged": 3, "deleted": 4, "moved": 5, "kept": 6} {
		_, err = ch.QueueDeclare(queue, true, false, false, false, nil)
		check(t, err)
		for range n {
			confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte("body-secret"), DeliveryMode: amqp.Persistent})
			check(t, err)
			confirm.Wait()
		}
	}
	_, err = ch.QueueDeclare("", false, true, true, false, nil)
	check(t, err)
	_, err = ch.QueuePurge("purged", false)
	check(t, err)
	_, _, err = ch.Get("deleted", false)
	check(t, err)
	_, err = ch.QueueDelete("deleted", false, false, false)
	check(t, err)
	m.asGuest("POST", "usagi/queues/shop/moved/move", `{"to":"kept","grep":"body-secret","limit":2,"dry_run":true}`)
	m.asGuest("POST", "usagi/queues/shop/moved/move", `{"to":"kept","grep":"body-secret","limit":2}`)
	m.run("delete -p shop kept --all --limit 1 --yes")
	m.asGuest("GET", "definitions", "")
	m.run("backup " + filepath.Join(t.TempDir(), "backup"))
	if status := m.api("eve:hunter2-secret", "DELETE", "vhosts/shop", ""); status != http.StatusNoContent {
		t.Fatal(status)
	}
}

func hasAuditedHarm(m *member) {
	m.t.Helper()
	m.hasAudited("--kind administration --user guest",
		"guest http user.created eve", "guest http user.tags.set eve", "guest http vhost.created shop", "guest http permission.created guest",
		"guest http permission.created eve", "guest http parameter.set key", "guest http parameter.set out", "guest http parameter.cleared out")
	m.hasAudited("--kind messages,exports --since 1h",
		"eve amqp messages.purged purged 3", "eve amqp queue.deleted deleted 4", "guest http messages.moved moved 2",
		"(owner) socket messages.deleted kept 1", "guest http definitions.exported ", "(owner) socket backup.taken ")
	m.hasAudited("--user eve --action vhost -p shop", "eve http vhost.deleted shop 10")
	m.hasAudited("--until 1h")
	m.run("audit --name out", `dest-queue="idle"`, `src-at=["/shop"]`)
	if created := m.audited("--user eve --action queue.created"); len(created) != 4 {
		m.t.Errorf("of four durable queues and an exclusive one, it has %q", created)
	}
	if all := m.run("audit --json", `"address":"127.0.0.1:`); strings.Contains(all, "secret") {
		m.t.Errorf("the trail has a secret:\n%s", all)
	}
}

func TestTheAuditTrailOutlastsAKillAndARestore(t *testing.T) {
	m := newMember(t, "alone").start()
	doHarm(m)
	m.kill()
	hasAuditedHarm(m.start())

	file := filepath.Join(t.TempDir(), "backup")
	m.run("backup " + file)
	restored := newMember(t, "restored")
	restored.run("restore " + file)
	restored.start().hasAudited("--user eve --action vhost", "eve http vhost.deleted shop 10")
	restored.hasAudited("--action backup.restored", "(broker)  backup.restored ")
}

func TestTheAuditTrailIsTheSameOnEveryNode(t *testing.T) {
	a := newMember(t, "a").join()
	b := newMember(t, "b").join(a)
	c := newMember(t, "c").join(a)
	a.run("cluster rebalance")
	doHarm(b)
	b.kill()
	late := newMember(t, "late").join(a)
	for _, m := range []*member{a, c, late} {
		hasAuditedHarm(m)
		m.hasAudited("--action member", "(broker)  member.joined a", "(broker)  member.joined b", "(broker)  member.joined c", "(broker)  member.joined late")
	}
	if a, late := a.run("audit --json"), late.run("audit --json"); a != late {
		t.Errorf("they differ:\n%s\n%s", a, late)
	}
	c.run("cluster drain late")
	a.hasAudited("-n 2", "(owner) socket cluster.requested ", "(broker)  member.changed late")
}

func TestMessagesThatGoInOtherWaysAreAudited(t *testing.T) {
	m := newMember(t, "alone").start()
	m.asGuest("PUT", "queues/%2F/bound", `{"durable":true}`)
	for name, flags := range map[string]string{"unbound": `"durable":true,"auto_delete":true`, "transient": `"durable":false`} {
		m.asGuest("PUT", "exchanges/%2F/"+name, `{"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"},`+flags+"}")
		m.asGuest("POST", "bindings/%2F/e/"+name+"/q/bound", "{}")
		for _, delay := range []string{"0", "0", "3600000"} {
			m.asGuest("POST", "exchanges/%2F/"+name+"/publish",
				`{"routing_key":"","payload":"","payload_encoding":"string","properties":{"headers":{"x-delay":`+delay+"}}}")
		}
	}
	for _, mode := range []string{"ack_requeue_true", "reject_requeue_true", "ack_requeue_false", "reject_requeue_false"} {
		m.asGuest("POST", "queues/%2F/bound/get", `{"count":2,"encoding":"auto","ackmode":"`+mode+`"}`)
	}
	m.comesToSay("audit --action messages.taken", "bound  messages=4 times=2")
	m.asGuest("DELETE", "exchanges/%2F/transient", "")
	m.asGuest("DELETE", "queues/%2F/bound", "")
	m.hasAudited("--kind messages", "guest http messages.taken bound 4", "guest http exchange.deleted transient 1", "guest http exchange.deleted unbound 1")
}

func TestRefusedLoginsAreCountedAndBounded(t *testing.T) {
	m := newMember(t, "alone").start()
	m.asGuest("PUT", "users/app", `{"password":"right-secret","tags":""}`)
	var clients sync.WaitGroup
	dial := func(login, vhost string) {
		clients.Go(func() {
			if _, err := amqp.Dial("amqp://" + login + "@" + m.amqp + "/" + vhost); err == nil {
				t.Errorf("%s is let in", login)
			}
		})
	}
	for range 3 {
		dial("app:wrong-secret", "")
	}
	dial("right-secret:app", "")
	dial("app:right-secret", "closed")
	clients.Go(func() { m.api("app:right-secret", "GET", "overview", "") })
	clients.Wait()
	m.comesToSay("audit --user app", `times=3 error="wrong password`, "changed places", "vhost closed not found", "no tag for the HTTP API")

	const strangers = 300
	for i := range strangers {
		dial(fmt.Sprint("stranger%1B", i, ":wrong-secret"), "")
	}
	clients.Wait()
	m.comesToSay("audit", fmt.Sprint("times=", strangers-(100-4), ` error="too many`))
	if all := m.run("audit"); strings.Contains(all, "secret") || strings.Contains(all, "\x1b") || len(m.audited("--kind logins")) != 101 {
		t.Error(all)
	}
	if status := m.api("app:right-secret", "GET", "usagi/audit", ""); status != http.StatusUnauthorized {
		t.Errorf("a user with no tag gets %d", status)
	}
	m.refuses("audit --kind login", "one or more of administration")
	m.refuses("audit --since yesterday", "neither an age")
}

func TestEventsComeWithTheirPluginEvenIfNothingIsAudited(t *testing.T) {
	etc := t.TempDir()
	for name, text := range map[string]string{
		"enabled_plugins": "[rabbitmq_event_exchange].",
		"rabbitmq.conf":   "audit.enabled = false\nload_definitions = " + filepath.Join(etc, "d.json"),
		"d.json": `{"users":[{"name":"guest","password":"guest","tags":"administrator"}],
			"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}],
			"queues":[{"vhost":"/","name":"events","durable":true}],
			"bindings":[{"vhost":"/","source":"amq.rabbitmq.event","destination":"events","destination_type":"queue","routing_key":"#"}]}`,
	} {
		check(t, os.WriteFile(filepath.Join(etc, name), []byte(text), 0o600))
	}
	m := newMember(t, "alone").start("--config", etc)
	_, watcher := openChannel(t, m.amqp)
	events, err := watcher.Consume("events", "watcher", true, false, false, false, nil)
	check(t, err)
	for e := range events {
		if e.Headers["consumer_tag"] == "watcher" {
			break
		}
	}

	conn, ch := openChannel(t, m.amqp)
	_, err = ch.QueueDeclare("mine", false, false, true, false, amqp.Table{"x-max-length": int32(5)})
	check(t, err)
	check(t, ch.QueueBind("mine", "k", "amq.topic", false, nil))
	_, err = ch.Consume("mine", "tag", false, false, false, false, nil)
	check(t, err)
	check(t, conn.Close())
	m.asGuest("PUT", "usagi/memory-watermark", `{"absolute":1}`)
	m.asGuest("PUT", "usagi/memory-watermark", `{"relative":0.4}`)
	for _, want := range [][3]string{
		{"user.authentication.success", "name", "guest"}, {"connection.created", "peer_host", "{127,0,0,1}"}, {"channel.created", "number", "1"},
		{"queue.created", "arguments", `[{<<"x-max-length">>,signedint,5}]`}, {"binding.created", "destination_name", "mine"},
		{"consumer.created", "ack_required", "true"}, {"consumer.deleted", "consumer_tag", "tag"},
		{"binding.deleted", "source_name", "amq.topic"}, {"queue.deleted", "type", "rabbit_classic_queue"},
		{"channel.closed", "user_who_performed_action", "guest"}, {"connection.closed", "protocol", "{0,9,1}"},
		{"alarm.set", "source", "memory"}, {"alarm.cleared", "node", "alone"},
	} {
		select {
		case e := <-events:
			if e.RoutingKey != want[0] || fmt.Sprint(e.Headers[want[1]]) != want[2] || e.Timestamp.IsZero() {
				t.Fatalf("got %s %v, want %q", e.RoutingKey, e.Headers, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("no %s", want[0])
		}
	}
	m.hasAudited("", "(broker)  node.configured alone")
	m.run("drops", "No such message")
}

func TestAMomentIsAnAgeOrADate(t *testing.T) {
	zone := time.FixedZone("east", 3600)
	now := time.Date(2027, 3, 10, 12, 0, 0, 0, zone)
	for text, want := range map[string]string{
		"90m": "2027-03-10 10:30:00", "7d": "2027-03-03 12:00:00", "2027-01-31": "2027-01-31 00:00:00", "2027-01-31 14:30": "2027-01-31 14:30:00",
		"2027-01-31 14:30:05": "2027-01-31 14:30:05", "2027-01-31T14:30:05Z": "2027-01-31 15:30:05", "-1h": "", "1.5d": "", "31/01/2027": "",
	} {
		if got, err := parseMoment(text, now); (err != nil) != (want == "") || err == nil && got.In(zone).Format(time.DateTime) != want {
			t.Errorf("%s is %v, %v; want %q", text, got, err, want)
		}
	}
}
