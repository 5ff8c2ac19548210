package httpapi

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"mime/multipart"
	"net"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
)

func TestWhatIsPutComesBackUntilItIsDeleted(t *testing.T) {
	const policy = `{"pattern":"^q","apply-to":"all","priority":3,"definition":{"max-length":5}}`
	s := start(t)
	s.addUser("u", "")
	for path, body := range map[string]string{
		"vhosts/v":                           `{"description":"d","tags":["a","b"],"default_queue_type":"quorum"}`,
		"users/n":                            `{"tags":["x"],"password_hash":"QwqrRgX632jQYb7dnRv5JcFR0LQ=","hashing_algorithm":"rabbit_password_hashing_md5","limits":{"max-channels":3}}`,
		"permissions/%2F/u":                  `{"configure":"a","write":"b","read":""}`,
		"policies/%2F/p":                     policy,
		"operator-policies/%2F/p":            policy,
		"parameters/policy/%2F/p":            `{"value":` + policy + `}`,
		"parameters/operator_policy/%2F/p":   `{"value":` + policy + `}`,
		"parameters/vhost-limits/%2F/limits": `{"value":{"max-queues":5}}`,
		"global-parameters/g":                `{"value":{"a":[1,null,"é"]}}`,
		"queues/%2F/q":                       `{"durable":true,"auto_delete":true,"arguments":{"x-expires":60000}}`,
		"exchanges/%2F/x":                    `{"type":"topic","durable":true,"internal":true,"arguments":{"alternate-exchange":"y"}}`,
	} {
		s.call("PUT " + path + " " + body).is(201)
		s.call("PUT " + path + " " + body).is(204)
		s.call("GET " + path).has(body)
		s.call("DELETE " + path).is(204)
		s.call("DELETE " + path).is(404)
		s.call("GET " + path).is(404)
	}
}

func TestVhosts(t *testing.T) {
	s := start(t)
	s.prepare(`PUT vhosts/v {"tags":"a, b","default_queue_type":"quorum"}`, "POST vhosts/v/deletion/protection", `PUT queues/v/q {"durable":true}`)
	s.call("GET vhosts/v").has(`{"tags":["a","b"],"metadata":{"tags":["a","b"]},"cluster_state":{"rabbit@test":"running"}}`)
	s.call("GET queues/v/q").has(`{"type":"quorum","leader":"rabbit@test","members":["rabbit@test"],"delivery_limit":20}`)
	s.prepare(`PUT vhosts/v {"description":"new"}`)
	s.call("GET vhosts/v").has(`{"description":"new","tags":[],"default_queue_type":"quorum","protected_from_deletion":true}`)
	s.call("DELETE vhosts/v").is(412)
	s.prepare("DELETE vhosts/v/deletion/protection", "DELETE vhosts/v")
}

func TestUsers(t *testing.T) {
	s := start(t, func(o *broker.Options, _ *Options) { o.Hashing = "" })
	slow := s.addUser("slow", "management")
	slow.call("GET whoami").is(200)
	s.call("GET users/slow").has(`{"hashing_algorithm":"rabbit_password_hashing_pbkdf2"}`)
	s.prepare(`PUT users/slow {"tags":"management"}`)
	slow.call("GET whoami").is(401)

	hash := parse(t, s.call("GET auth/hash_password/hashed").text).(map[string]any)["ok"].(string)
	s.prepare(`PUT users/hashed {"tags":"management,protected","password_hash":"` + hash + `"}`)
	s.as("hashed").call("GET whoami").is(200)
	s.call("GET users/without-permissions").lists("hashed", "slow")
	s.call(`POST users/bulk-delete {"users":["slow","hashed"]}`).is(400)
	s.call("DELETE users/hashed").is(400)
	s.call(`POST users/bulk-delete {"users":["missing","slow"]}`).is(204)
	s.call("GET users").lists("guest", "hashed")
}

func TestQueueChurn(t *testing.T) {
	s := start(t)
	s.prepare("PUT queues/%2F/a {}", "PUT queues/%2F/a {}", "PUT queues/%2F/b {}", "DELETE queues/%2F/a")
	s.call("GET overview").has(`{"churn_rates":{"queue_created":2,"queue_deleted":1}}`)
}

func TestTopicPermissionsAndLimits(t *testing.T) {
	s := start(t)
	s.call(`PUT topic-permissions/%2F/guest {"exchange":"amq.topic","write":"^a","read":""}`).is(201)
	s.call(`PUT topic-permissions/%2F/guest {"exchange":"x","write":"","read":""}`).is(204)
	s.call(`POST exchanges/%2F/amq.topic/publish {"routing_key":"b","properties":{},"payload":"","payload_encoding":"string"}`).is(400).says("403 ACCESS_REFUSED")
	s.prepare("DELETE topic-permissions/%2F/guest/x")
	s.call("GET users/guest/topic-permissions").equals(`[{"user":"guest","vhost":"/","exchange":"amq.topic","write":"^a","read":""}]`)
	s.prepare("DELETE topic-permissions/%2F/guest")
	s.call("GET topic-permissions/%2F/guest").is(404)

	s.prepare(`PUT vhost-limits/%2F/max-queues {"value":0}`, `PUT vhost-limits/%2F/max-connections {"value":-1}`, `PUT user-limits/guest/max-channels {"value":"4"}`)
	s.call("PUT queues/%2F/q").is(400).says("queue limit")
	s.prepare("DELETE vhost-limits/%2F/max-queues", "PUT queues/%2F/q")
	s.call("GET vhost-limits").equals(`[{"vhost":"/","value":{"max-connections":-1}}]`)
	s.call("GET user-limits/guest").equals(`[{"user":"guest","value":{"max-channels":4}}]`)
}

func TestPoliciesShowOnWhatTheyGovern(t *testing.T) {
	s := start(t)
	s.prepare("PUT queues/%2F/q", "PUT exchanges/%2F/q")
	s.call("GET queues/%2F/q").has(`{"policy":null,"operator_policy":null,"effective_policy_definition":{}}`)
	s.prepare(`PUT policies/%2F/p {"pattern":"q","definition":{"max-length":5,"expires":90000}}`, `PUT operator-policies/%2F/o {"pattern":"q","definition":{"max-length":3}}`)
	s.call("GET queues/%2F/q").has(`{"policy":"p","operator_policy":"o","effective_policy_definition":{"max-length":3,"expires":90000}}`)
	s.call("GET exchanges/%2F/q").has(`{"policy":"p"}`)
	s.call("GET parameters").lists("o")
}

func TestBindings(t *testing.T) {
	s := start(t)
	const path = "bindings/%2F/e/amq.direct/q/q"
	s.prepare("PUT queues/%2F/q", "POST "+path, "POST "+path+` {"routing_key":"a.b/c~ é#"}`, `POST bindings/%2F/e/amq.direct/e/amq.topic {"routing_key":"k"}`)
	s.call("GET queues/%2F/q/bindings").has(`[{"source":"","properties_key":"q"},{"properties_key":"~"},{"properties_key":"a.b%2Fc%7E+%C3%A9%23"}]`)
	s.call("GET exchanges/%2F/amq.topic/bindings/destination").equals(
		`[{"source":"amq.direct","vhost":"/","destination":"amq.topic","destination_type":"exchange","routing_key":"k","arguments":{},"properties_key":"k"}]`)
	s.call("GET exchanges/%2F/amq.default/bindings/source").has(`[{"destination":"q"}]`)
	s.call("GET exchanges/%2F/amq.direct/bindings/source").has(`[{},{},{}]`)
	s.call("GET bindings").has(`[{},{},{},{}]`)

	// The same arguments have the same key, whatever types a client gave them.
	_, ch := s.dial("/")
	must(t, ch.QueueBind("q", "k", "amq.headers", false, amqp.Table{"n": int16(1)}))
	const headers = "bindings/%2F/e/amq.headers/q/q"
	one := s.call("POST " + headers + ` {"routing_key":"k","arguments":{"n":1}}`).Header.Get("Location")
	s.prepare("POST "+headers+` {"routing_key":"k","arguments":{"n":2}}`, "DELETE bindings/%2F/e/amq.headers/q/"+one)
	s.call("GET " + headers).has(`[{"arguments":{"n":2}}]`)
	s.call("POST bindings/%2F/e/amq.direct/q/missing").is(404).says("no queue 'missing'")
}

func TestAMessageKeepsItsPropertiesThroughBothProtocols(t *testing.T) {
	const properties = `{"content_type":"a","content_encoding":"b","headers":{"h":[1,{"i":1.5}]},"delivery_mode":2,"priority":3,"correlation_id":"c",
		"reply_to":"d","expiration":"600000","message_id":"e","timestamp":1700000000,"type":"f","user_id":"guest","app_id":"g","cluster_id":""}`
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"durable":true}`)
	s.call(`POST exchanges/%2F//publish {"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":` + properties + `}`).equals(`{"routed":true}`)
	s.call(`POST exchanges/%2F/amq.direct/publish {"routing_key":"q","payload":"","payload_encoding":"string","properties":[]}`).equals(`{"routed":false}`)
	s.call(`POST queues/%2F/q/get {"count":9,"ackmode":"ack_requeue_true","encoding":"auto"}`).equals(
		`[{"payload":"/wA=","payload_encoding":"base64","payload_bytes":2,"exchange":"","routing_key":"q","redelivered":false,"message_count":0,"properties":` + properties + `}]`)
	_, ch := s.dial("/")
	d, _, err := ch.Get("q", true)
	must(t, err)
	got := fmt.Sprint(d.ContentType+d.ContentEncoding+d.CorrelationId+d.ReplyTo+d.MessageId+d.Type+d.AppId, d.Headers, d.DeliveryMode, d.Priority, d.Timestamp.Unix())
	if wanted := "abcdefgmap[h:[1 map[i:1.5]]] 2 3 1700000000"; got != wanted || string(d.Body) != "\xff\x00" {
		t.Errorf("got %s and %q, want %s", got, d.Body, wanted)
	}
}

func TestGetAndPurge(t *testing.T) {
	s := start(t)
	get := func(queue, fields string) reply {
		return s.call("POST queues/%2F/" + queue + `/get {"count":1,"encoding":"auto","ackmode":` + fields + "}")
	}
	s.prepare("PUT queues/%2F/dead", `PUT queues/%2F/q {"durable":true,"arguments":{"x-queue-type":"quorum","x-dead-letter-exchange":"amq.fanout"}}`, "POST bindings/%2F/e/amq.fanout/q/dead")
	s.publish("q", "one", "two", "three", "four")
	get("q", `"ack_requeue_false","count":0`).equals(`[]`)
	get("q", `"ack_requeue_false","encoding":"base64"`).has(`[{"payload":"b25l","message_count":3}]`)
	_, ch := s.dial("/")
	dead, err := ch.Consume("dead", "", true, false, false, false, nil)
	must(t, err)
	get("q", `"reject_requeue_false","truncate":2`).has(`[{"payload":"tw","payload_bytes":3}]`)
	if d := receive(t, dead); string(d.Body) != "two" {
		t.Errorf("the dead letter is %q", d.Body)
	}
	get("q", `"reject_requeue_true","count":5`).has(`[{"payload":"three"},{"payload":"four"}]`)
	for range 25 { // which is more than the delivery limit
		get("q", `"ack_requeue_true"`).has(`[{"payload":"three","redelivered":true}]`)
	}
	three, _, err := ch.Get("q", false)
	must(t, errors.Join(err, three.Reject(true), ch.Close()))
	get("q", `"ack_requeue_true"`).has(`[{"payload":"three","redelivered":true,"properties":{"headers":{"x-delivery-count":1}}}]`)
	s.call("GET queues/%2F/q").has(`{"messages_ready":2,"messages_unacknowledged":0,"message_bytes":9}`)
	s.call("DELETE queues/%2F/q/contents").is(204)
	get("q", `"ack_requeue_true"`).equals(`[]`)
	s.prepare(`PUT queues/%2F/stream {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	get("stream", `"ack_requeue_true"`).is(400)
}

func TestCountsAreExactAtOnce(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"arguments":{"x-single-active-consumer":true}}`, `PUT queues/%2F/stream {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	s.publish("q", "a", "bb", "ccc")
	conn, ch := s.dial("/")
	must(t, ch.Qos(2, 0, false))
	deliveries, err := ch.Consume("q", "first", false, false, false, false, nil)
	must(t, err)
	_, err = ch.Consume("q", "second", false, false, false, false, nil)
	must(t, err)
	_, err = ch.QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	receive(t, deliveries)
	receive(t, deliveries)

	const lengths = `{"messages":3,"messages_ready":1,"messages_unacknowledged":2}`
	peer := fmt.Sprintf(`{"peer_host":"127.0.0.1","peer_port":%d}`, conn.LocalAddr().(*net.TCPAddr).Port)
	consumers := `[{"consumer_tag":"first","activity_status":"single_active","prefetch_count":2,"ack_required":true,"queue":{"name":"q","vhost":"/"},"channel_details":` +
		peer + `},{"consumer_tag":"second","active":false,"activity_status":"waiting"}]`
	s.call("GET queues/%2F/q").has(lengths).has(`{"consumers":2,"single_active_consumer_tag":"first","exclusive_consumer_tag":null,"message_bytes_ready":3,
		"message_bytes_unacknowledged":3,"message_stats":{"publish":3,"deliver":2},"consumer_details":` + consumers + `}`)
	s.call("GET queues/%2F/mine").has(`{"exclusive":true,"owner_pid_details":` + peer + `}`)
	s.call("DELETE queues/%2F/mine").is(400)
	s.call("GET vhosts/%2F").has(lengths)
	s.call("GET overview").has(`{"queue_totals":` + lengths + `,"churn_rates":{"connection_created":1},"rabbitmq_version":"4.2.0","usagi_version":"1.2.3"}`)
	s.call("GET consumers/%2F").has(consumers)
	s.call("GET connections/" + nameOf(conn)).has(peer).has(`{"user_provided_name":"of guest","channels":1,"state":"running","ssl":false,"protocol":"AMQP 0-9-1"}`)
	s.call("GET connections/" + nameOf(conn) + "/channels").has(`[{"number":1,"messages_unacknowledged":2,"consumer_count":2,"prefetch_count":2}]`)
	s.call("GET deprecated-features/used").lists("transient_nonexcl_queues")

	s.publish("stream", "a")
	deliveries, err = ch.Consume("stream", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	receive(t, deliveries)
	s.call("GET queues/%2F/stream").has(`{"messages":1,"messages_ready":1}`)
}

func TestDelayedMessagesAreCountedWhereTheyWait(t *testing.T) {
	const later = `/publish {"routing_key":"q","payload":"","payload_encoding":"string","properties":{"headers":{"x-delay":3600000}}}`
	s := start(t)
	s.prepare("PUT queues/%2F/q", `PUT exchanges/%2F/x {"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`, "POST exchanges/%2F/x"+later)
	s.call("GET exchanges/%2F/x").has(`{"messages_delayed":1}`)
	s.call("GET overview").has(`{"object_totals":{"queues":1},"queue_totals":{"messages":0}}`)
}

func TestAConnectionShowsItsCertificate(t *testing.T) {
	s := start(t)
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "app", Organization: []string{"shop"}}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	both := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}}, ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true}
	listener, amqpServer := listen(t), amqp091.NewServer(s.broker, amqp091.DefaultOptions(s.server.logger, ""))
	amqpServer.Serve(tls.NewListener(listener, both))
	defer amqpServer.Close()
	conn, err := amqp.DialTLS("amqps://"+listener.Addr().String(), both)
	must(t, err)
	defer conn.Close()
	s.call("GET connections").has(`[{"ssl":true,"ssl_protocol":"tlsv1.3","peer_cert_subject":"CN=app,O=shop"}]`)
}

func TestHealthChecksCanFail(t *testing.T) {
	s := start(t, func(core *broker.Options, o *Options) {
		core.MaxConnections = 1
		o.Listeners[0].TLS = true
		o.Listeners[0].Certificates = func() []*x509.Certificate { return []*x509.Certificate{{NotAfter: time.Now().AddDate(0, 0, 10)}} }
	})
	_, port, _ := net.SplitHostPort(s.amqp)
	check := func(path string) reply { return s.call("GET health/checks/" + path) }
	for _, path := range []string{"alarms", "port-listener/" + port, "protocol-listener/amqps,HTTP", "certificate-expiration/1/weeks", "ready-to-serve-clients"} {
		check(path).is(200).has(`{"status":"ok"}`)
	}
	check("port-listener/1").is(503).has(`{"status":"failed","missing":1}`)
	check("protocol-listener/http,amqp").is(503).has(`{"missing":["amqp"],"protocols":["amqp/ssl","http"]}`)
	check("certificate-expiration/2/weeks").is(503).has(`{"expired":[{"protocol":"amqp/ssl"}]}`)
	s.dial("/")
	check("below-node-connection-limit").is(503)

	s.broker.Alarms().SetMemoryWatermark(1)
	check("local-alarms").is(503).has(`{"alarms":[{"node":"rabbit@test","resource":"memory"}]}`)
	s.call("GET nodes/rabbit@test").has(`{"mem_alarm":true,"mem_limit":1,"disk_free_alarm":false,"running":true}`)
	s.call("GET connections").has(`[{"state":"blocking"}]`)
	s.call(`POST exchanges/%2F/amq.direct/publish {"routing_key":"","properties":{},"payload":"","payload_encoding":"string"}`).is(503)

	s.call("GET aliveness-test/%2F").equals(`{"status":"ok"}`)
	s.server.stop()
	check("is-in-service").is(503)
}

func TestAnImportKeepsAVhostsProtectionAndQueueTypeUnlessItNamesThem(t *testing.T) {
	s := start(t)
	s.prepare(`PUT vhosts/v {"default_queue_type":"quorum"}`, "POST vhosts/v/deletion/protection", `POST definitions {"vhosts":[{"name":"v","description":"d"}]}`)
	s.call("GET definitions/v").has(`{"metadata":{"description":"d","default_queue_type":"quorum","protected_from_deletion":true}}`)
	s.prepare(`POST definitions {"vhosts":[{"name":"v","metadata":{"default_queue_type":"classic","protected_from_deletion":false}}]}`)
	s.call("GET definitions/v").has(`{"metadata":{"default_queue_type":"classic"}}`)
	s.call("DELETE vhosts/v").is(204)
}

func TestAnImportFromRabbitMQSaysWhichQueuesAPolicyPassesOver(t *testing.T) {
	s := start(t)
	const file = `{"rabbit_version":"4.2.5","queues":[{"vhost":"/","name":"q"}],
		"policies":[{"vhost":"/","name":"p","pattern":"","definition":{"delivery-limit":1,"max-length":1}}]}`
	s.call("POST usagi/definitions/policies " + file).has(`[{"subjects":["queue 'q' in vhost '/'"]}]`)
	s.call("GET policies").equals("[]")
	s.call("POST definitions " + file).is(204)
	s.call("GET policies/%2F/p").has(`{"passes_over":["classic","stream"],"tie_order":1}`)
	s.call("POST definitions " + strings.Replace(file, `"pattern"`, `"passes_over":["lazy"],"pattern"`, 1)).is(400).says("passes_over has 'lazy'")
}

func TestAnExportSetsUpAnotherNodeAlike(t *testing.T) {
	from, to := start(t), start(t)
	from.prepare(`PUT vhosts/%E9%96%8B%2Fv {"tags":"t"}`, `PUT vhosts/v {"default_queue_type":"quorum"}`, "POST vhosts/v/deletion/protection")
	from.addUser("user", "management", "v")
	from.prepare(`PUT user-limits/user/max-channels {"value":1}`, `PUT vhost-limits/v/max-queues {"value":5}`, `PUT cluster-name {"name":"shop"}`,
		`PUT topic-permissions/v/user {"exchange":"x","write":"a","read":"b"}`, `PUT policies/v/p {"pattern":"q","definition":{"max-length":5}}`,
		`PUT operator-policies/v/p {"pattern":"q","definition":{"max-length":4}}`, `PUT exchanges/v/x {"type":"headers","durable":true}`,
		`PUT queues/v/q {"durable":true}`, `POST bindings/v/e/x/q/q {"arguments":{"f":2.0,"n":2}}`, "POST bindings/v/e/amq.topic/e/x")
	exported := from.call("GET definitions?download=a%20b.json")
	if got := exported.Header.Get("Content-Disposition"); got != `attachment; filename="a b.json"` {
		t.Errorf("Content-Disposition is %s", got)
	}
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	must(t, cmp.Or(parts.WriteField("redirect", "/"), parts.WriteField("file", exported.text), parts.Close()))
	to.with("Content-Type", parts.FormDataContentType()).call("POST definitions " + form.String()).is(204)
	to.call("POST definitions " + exported.text).is(204)
	if again := to.call("GET definitions").text; again != exported.text {
		t.Errorf("got %s, want %s", again, exported.text)
	}
	to.as("user").call("GET queues").has(`[{"name":"q","type":"quorum","effective_policy_definition":{"max-length":4}}]`)

	single := from.call("GET definitions/v").has(`{"rabbitmq_definition_format":"single_virtual_host","limits":{"max-queues":5}}`).text
	to.call("POST definitions " + single).is(400).says("vhost is missing")
	to.prepare(`PUT vhosts/w {"default_queue_type":"quorum"}`, "POST vhosts/w/deletion/protection", "POST definitions/w "+single)
	to.call("GET definitions/w").equals(strings.NewReplacer(`"v"`, `"w"`, `'v'`, `'w'`).Replace(single))
}
