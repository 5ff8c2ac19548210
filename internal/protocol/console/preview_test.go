package console_test

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"mime/multipart"
	"strings"
	"sync"
	"testing"
)

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint("message ", i))
	}
	return bodies
}

func (s site) hasLength(queue string, want int) {
	s.Helper()
	if got := s.length(queue); got != want {
		s.Errorf("%s has %d messages, not %d", queue, got, want)
	}
}

// upload sends the page's form with a file.
func (p page) upload(content string) page {
	p.by.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, values := range p.fields() {
		must(p.by, form.WriteField(name, values[0]))
	}
	part, err := form.CreateFormFile("file", "definitions.json")
	must(p.by, err)
	_, err = io.WriteString(part, content)
	must(p.by, err)
	must(p.by, form.Close())
	response, err := p.by.client.Post(p.by.base+html.UnescapeString(postForms.FindStringSubmatch(p.html)[1]), form.FormDataContentType(), &body)
	must(p.by, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(p.by, err)
	return page{response, p.by, string(text)}
}

func TestAPolicyIsPreviewedBeforeItIsSavedOrDeleted(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/jobs {}", "PUT queues/%2F/mail {}", `PUT policies/%2F/low {"pattern":"^jobs","priority":-1,"definition":{"max-length":50}}`)
	s.publish("jobs", numbered(20)...)
	s.publish("mail", numbered(8)...)
	v := s.logIn("guest")
	form := v.get("policy")
	for _, blank := range []string{"", " "} {
		form.submit("name", "cap", "pattern", blank, "definition", "max-length = 5").is(400).says("Pattern is missing")
	}
	wide := form.submit("name", "cap", "pattern", ".*", "definition", "max-length = 5").says("discards 18 messages", "15 discarded", "3 discarded", "changes 2 queues")
	narrow := wide.submit("pattern", "^jobs", "definition", "max-length = 12").says("discards 8 messages").omits("mail")
	s.lacks("policies/%2F/cap")

	s.publish("jobs", "late")
	again := narrow.submit().says("Nothing was changed", "discards 9 messages")
	s.publish("jobs", "later")
	again.submit("regardless", "on").says("Saved the policy")
	s.hasLength("jobs", 12)
	s.hasLength("mail", 8)

	v.get("policies").follow("1").says("the policy “cap” governs", "jobs").omits("mail").follow("low").says("governs no queues")
	v.get("queues?filter=cap").says("jobs").omits("mail")
	s.api(`PUT policies/%2F/low {"pattern":"^jobs","priority":-1,"definition":{"max-length":2}}`)
	question := v.get("delete-policy?name=cap").says("discards 10 messages", `policy: "cap" → "low"`)
	s.api("PUT queues/%2F/jobs2 {}")
	question.submit().says("Nothing was changed", "jobs2").submit().says("Deleted")
	s.hasLength("jobs", 2)
}

func TestAPurgeTakesNoMoreThanItSaid(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/q {}")
	s.publish("q", "one")
	question := s.logIn("guest").get("purge-queue?name=q").says("discards 1 message")
	s.publish("q", "two")
	question = question.submit().says("Nothing was changed", "discards 2 messages")
	s.hasLength("q", 2)
	question.submit().says("Purged")
	s.publish("q", "three")
	question.submit().says("Purged") // as when the request is sent again
	s.hasLength("q", 1)
	question.by.get(strings.TrimPrefix(question.Request.URL.String(), s.base)).says("is not sent again")
}

func TestADoubleClickActsOnce(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/q {}")
	v := s.logIn("guest")
	form := v.get("publish?key=q")
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(func() { form.submit("payload", "once") })
	}
	clicks.Wait()
	v.get("publish?key=q").submit("payload", "once")
	s.hasLength("q", 2)
}

func TestATransferKeepsToTheFieldsAsTheyAre(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/q {}", "PUT queues/%2F/a {}", "PUT queues/%2F/b {}")
	s.publish("q", numbered(30)...)
	v := s.logIn("guest")
	trial := v.get("transfer?name=q&do=delete&all=true").says("30 messages would be deleted").submit("limit", "10").says("10 messages would be deleted")
	s.hasLength("q", 30)
	done := trial.submit().says("10 messages deleted.")
	trial.submit().says("10 messages deleted.")
	v.get(strings.TrimPrefix(done.Request.URL.String(), s.base)).says("10 messages deleted.")
	s.hasLength("q", 20)

	v.get("transfer?name=q&do=move&all=true&to=a&limit=3").says("3 to a").submit("to", "b").says("would be moved", "3 to b").submit().says("3 messages moved.")
	s.hasLength("a", 0)
	s.hasLength("b", 3)

	s.addUser("ada", "administrator", ".*")
	s.logIn("ada").get(strings.TrimPrefix(done.Request.URL.String(), s.base)).is(404)
	s.logIn("ada").get(strings.TrimPrefix(trial.Request.URL.String(), s.base)).says("no longer kept")
}

func TestDeletionsNameWhatGoesWithThem(t *testing.T) {
	s := start(t)
	s.api(`PUT exchanges/%2F/failed {"type":"fanout"}`, `PUT queues/%2F/jobs {"arguments":{"x-dead-letter-exchange":"failed"}}`,
		`PUT exchanges/%2F/brief {"auto_delete":true,"arguments":{"alternate-exchange":"failed"}}`, "POST bindings/%2F/e/brief/q/jobs {}")
	v := s.logIn("guest")
	v.get("exchange?name=failed").says("What falls back on it", "jobs dead-letter-exchange").
		follow("Delete").says("affects 1 exchange and 1 queue", "Its dead-letter exchange 'failed' is deleted")
	s.api(`POST usagi/topics/%2F/log {"partitions":2}`, `PUT queues/%2F/logged {"arguments":{"x-dead-letter-exchange":"log"}}`)
	v.get("delete-topic?name=log").says("dead-letter or alternate exchange of “logged”")
	v.get("queue?name=jobs").follow("Unbind").says("brief deleted", "auto-delete, and loses its last binding").submit().says("Unbound")
	s.lacks("exchanges/%2F/brief")
}

func TestPermissionsAndTagsAreShownBeforeTheyWiden(t *testing.T) {
	s := start(t)
	s.api("PUT vhosts/shop {}")
	s.addUser("ada", "management", "^ada")
	v := s.logIn("guest")
	v.get("user?name=ada").follow("Grant permissions").submit().says("This replaces the permissions of “ada” in “/”", `read: "^ada" → ".*"`)
	s.holds("permissions/%2F/ada", `"read":"^ada"`)
	v.get("user?name=ada").follow("Edit").submit("vhost", "shop", "read", "^b").submit().says("Set the permissions of “ada” in “/”")
	s.lacks("permissions/shop/ada")

	v.get("user?name=guest").says("The last administrator").omits("Delete")
	v.get("edit-user?name=guest").submit("administrator", "").is(400).says("last administrator")
	question := v.get("edit-user?name=ada").submit("administrator", "on", "password", "s3cret", "repeated", "s3cret").says("makes “ada” an administrator")
	if strings.Contains(question.html, "s3cret") {
		t.Error("the password is sent back")
	}
	question.submit().says("Saved")
	s.stranger().get("login").submit("username", "ada", "password", "s3cret").says("Users")
	v.get("edit-user?name=guest").submit("administrator", "", "monitoring", "on").says("You will no longer be").submit().isAt("").omits("Vhosts Users")
}

func TestDefinitionsAndBackups(t *testing.T) {
	from, to := start(t), start(t)
	from.api("PUT vhosts/shop {}", `PUT queues/shop/carts {"durable":true}`, `PUT policies/%2F/cap {"pattern":"^q","definition":{"max-length":1}}`)
	to.api("PUT queues/%2F/q {}")
	to.publish("q", "1", "2", "3")
	exported := from.logIn("guest").get("definitions").follow("Export all").is(200)
	if saved := exported.Header.Get("Content-Disposition"); !strings.HasPrefix(saved, "attachment; filename=definitions-") {
		t.Errorf("the export is saved as %q", saved)
	}
	form := to.logIn("guest").get("definitions")
	form.submit().is(400).says("File is missing")
	form.upload("{\n,").is(400).says("ine 2")
	question := form.upload("\ufeff"+exported.html).says("discards 2 messages", "carts added", "The password is set anew")
	to.lacks("vhosts/shop")
	question.submit()
	to.holds("queues/shop/carts", "carts")
	to.hasLength("q", 1)
	to.logIn("guest").get("definitions").upload(exported.html).says("nothing would change")

	one := from.logIn("guest").get("definitions?vhost=shop").follow("Export this vhost")
	to.logIn("guest").get("definitions?into=%2F").upload(one.html).says("carts added queue in the vhost /").submit().says("Imported")

	backup := to.logIn("guest").get("backup").follow("Download a backup").is(200)
	if !strings.HasSuffix(backup.Header.Get("Content-Disposition"), ".usagi") || backup.html[:8] != to.api("GET usagi/backup")[:8] {
		t.Errorf("the backup begins with %.20q, and has the headers %v", backup.html, backup.Header)
	}
	to.logIn("guest").with("Sec-Fetch-Site", "cross-site").get("download-backup").isAt("backup")
	to.addUser("mon", "monitoring", ".*")
	to.logIn("mon").get("download-backup").is(403)
	to.logIn("mon").get("export").is(403)
}

func TestAShovelIsAddedEditedAndDeleted(t *testing.T) {
	s, far := start(t), start(t)
	far.api(`PUT users/pump {"password":"p@ss/word","tags":""}`, `PUT permissions/%2F/pump {"configure":".*","write":".*","read":".*"}`)
	v := s.logIn("guest")
	form := v.get("shovels").follow("Add a shovel")
	s.api("PUT queues/%2F/waiting {}")
	s.publish("waiting", "one")
	form.submit("name", "lax", "src-name", "waiting", "dest-kind", "exchange", "dest-name", "amq.topic", "others", "ack-mode = no-ack").says("puts 1 message at risk")
	form.submit("name", "in", "dest-name", "q").is(400).says("Source name is missing")
	question := form.submit("name", "in", "src-uri", "amqp://pump@"+far.amqp, "src-password", "p@ss/word", "src-kind", "exchange", "src-name", "amq.topic", "src-key", "#",
		"dest-kind", "exchange", "dest-name", "amq.direct", "others", "src-prefetch-count = 3").says("starts at once", "pump:xxxxx@")
	question.submit().says("Saved the shovel")
	eventually(t, "it binds its queue", func() bool {
		return strings.Contains(far.api("GET exchanges/%2F/amq.topic/bindings/source"), "shovel.in")
	})
	for range 7 {
		far.api(`POST exchanges/%2F/amq.topic/publish {"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`)
	}
	v.comesToSay("delete-shovel?name=in", "discards 7 messages")
	v.comesToSay("shovels", "exchange amq.direct amqp:///%2F 7 ")

	edit := v.get("shovels").follow("Edit")
	if strings.Contains(edit.html+question.html, "ss/word") || strings.Contains(edit.html+question.html, "ss%2Fword") {
		t.Error("the password is sent back")
	}
	edit.submit("src-key", "k").says("What waits for it now, 7 messages, is not forwarded")
	edit.submit("src-uri", "amqp://pump:xxxxx@127.0.0.1:1").is(400).says("Source password is needed again")
	s.addUser("other", "policymaker", ".*")
	s.logIn("other").get("shovel?name=in").submit("dest-name", "amq.fanout").is(400).says("Source password is needed again")
	edit.submit("dest-kind", "queue", "dest-name", "q").says(`dest-queue: "q"`).omits("src-uri", "prefetch-count:").submit().says("Saved")
	eventually(t, "the backlog is moved", func() bool { return strings.Contains(s.ask("GET queues/%2F/q").html, `"messages":7`) })
	v.comesToSay("delete-shovel?name=in", "discards no message").submit().says("Deleted")
}

func TestATopicsShovelIsAddedAndEdited(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":2}`)
	v := s.logIn("guest")
	form := v.get("shovels").follow("Add a shovel")
	form.submit("name", "s", "src-kind", "topic", "src-name", "t", "dest-kind", "topic").is(400).says("is the source itself")
	form.submit("name", "s", "src-kind", "topic", "src-name", "t", "dest-kind", "topic", "dest-name", "copy").submit().says("Saved the shovel")
	v.comesToSay("shovels", "topic copy amqp:///%2F 0 ")
	v.get("shovels").follow("Edit").submit("dest-name", "other").says(`dest-topic: "copy"`).omits("src-topic:").submit().says("Saved")
}

func TestAConfirmationCoversOnlyTheQueuesAndNumbersThatWereShown(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/w1 {}", "PUT queues/%2F/w2 {}")
	s.publish("w1", numbered(9)...)
	question := s.logIn("guest").get("policy").submit("name", "p", "pattern", "^w", "definition", "max-length = 1").says("discards 8 messages")
	s.api("DELETE queues/%2F/w1/contents")
	s.publish("w2", numbered(4)...)
	question = question.submit().says("Nothing was changed", "discards 3 messages")

	s.api("PUT queues/%2F/w3 {}")
	s.publish("w3", numbered(5)...)
	question = question.submit("regardless", "on").says("Nothing was changed", "w3")
	s.api("PUT queues/%2F/w4 {}")
	s.publish("w3", "late")
	question.submit("regardless", "on").says("Saved the policy", "took 8 messages")
}

func TestAConfirmationToDeadLetterDoesNotDiscard(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/dead {}", `PUT queues/%2F/q {"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	s.publish("q", numbered(3)...)
	question := s.logIn("guest").get("policy").submit("name", "p", "pattern", "^q", "definition", "max-length = 1").says("dead-letters 2 messages")
	s.api("DELETE queues/%2F/dead")
	question.submit().says("Nothing was changed", "discards 2 messages")
	question.submit("regardless", "on").says("Nothing was changed")
}

func TestAShovelsBacklogIsNotLostSightOf(t *testing.T) {
	s := start(t)
	define := func(key string) string {
		return `PUT parameters/shovel/other/s {"value":{"src-uri":"amqp://","src-exchange":"amq.fanout","src-exchange-key":"` + key + `","dest-uri":"amqp://","dest-exchange":"amq.direct"}}`
	}
	s.api("PUT vhosts/other {}", define("a"))
	eventually(t, "it binds its queue", func() bool {
		return strings.Contains(s.api("GET exchanges/%2F/amq.fanout/bindings/source"), "shovel.s")
	})
	s.api(`POST exchanges/%2F/amq.fanout/publish {"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`)
	v := s.logIn("guest")
	v.get("delete-vhost?name=other").says("discards 1 message")
	s.api(`PUT users/mon {"password":"mon","tags":"monitoring"}`)
	s.logIn("mon").get("shovels").says("amq.fanout").omits("Not examined")
	s.api(define("b"))
	v.comesToSay("doctor", "1 message that a shovel took from a source for which it no longer exists")
}

func TestDeadLettersAndAlternatesAreFollowedToTheirEnds(t *testing.T) {
	s := start(t)
	s.deadLetters()
	s.api("PUT queues/%2F/bystander {}", `PUT exchanges/%2F/spare {"type":"fanout"}`, `PUT exchanges/%2F/orders {"arguments":{"alternate-exchange":"spare"}}`)
	v := s.logIn("guest")
	for _, end := range []string{"jobs", "dead"} {
		if boxes := v.get("map?queue=" + end).marked(`class="box queue[^>]*>\s*<title>([^:,]*)`); boxes != "jobs, dead" && boxes != "dead, jobs" {
			t.Errorf("the map of %s has the queues %q", end, boxes)
		}
	}
	v.get("exchange?name=orders").says("'spare', to which nothing is bound").follow("Bind a queue").submit("destination", "dead")
	v.get("exchange?name=orders").omits("nothing is bound, so")
}

func TestAQueueWithOnlyScheduledMessagesIsNotTakenForEmpty(t *testing.T) {
	s := start(t)
	s.api(`PUT queues/%2F/q {}`,
		`POST exchanges/%2F/amq.default/publish {"routing_key":"q","payload":"m","payload_encoding":"string","properties":{"headers":{"x-deliver-after":86400000}}}`)
	v := s.logIn("guest")
	v.get("").says("Scheduled 1")
	v.get("vhost?name=%2F").says("Scheduled 1")
	v.get("map?queue=q").says("1 message")
	v.get("purge-queue?name=q").says("discards 1 message")
	v.get("delete-queue?name=q").says("1 message")
}
