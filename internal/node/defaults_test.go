package node

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (s *site) importText(text string) error {
	d, err := definitions.Decode([]byte(text), "")
	must(s.t, err)
	return s.Broker().Catalog().Define(d)
}

func (s *site) read(path string) string {
	s.t.Helper()
	_, body, err := s.get(config.API, nil, "guest:guest@", "/api/"+path)
	must(s.t, err)
	return strings.TrimSpace(body)
}

// shows compares the API's reply with JSON, whatever the order of their members.
func (s *site) shows(path, want string) {
	s.t.Helper()
	var got, wanted any
	must(s.t, json.Unmarshal([]byte(s.read(path)), &got))
	must(s.t, json.Unmarshal([]byte(want), &wanted))
	if fmt.Sprint(got) != fmt.Sprint(wanted) {
		s.t.Errorf("%s: got %s, want %s", path, s.read(path), want)
	}
}

func (s *site) guestChannel() *amqp.Channel {
	s.t.Helper()
	conn, err := s.dial("guest:guest", "", amqp.Config{})
	must(s.t, err)
	ch, err := conn.Channel()
	must(s.t, err)
	return ch
}

func TestNewVhostsGetTheirDefaults(t *testing.T) {
	s := newSite(t).start(`password_hashing_module = rabbit_password_hashing_sha256
		default_users.ops.vhost_pattern = ^t
		default_users.ops.password = secret
		default_users.ops.tags = monitoring,management
		default_users.ops.configure = ^c
		default_users.bare.read = ^r
		default_policies.operator.a.vhost_pattern = 1$
		default_policies.operator.a.queue_pattern = ^q
		default_policies.operator.a.max_length = 10
		default_limits.vhosts.2.pattern = ^t
		default_limits.vhosts.2.max_connections = 10
		default_limits.vhosts.1.pattern = 1$
		default_limits.vhosts.1.max_queues = 3`)
	s.shows("users/bare/permissions", `[{"user":"bare","vhost":"/","configure":".*","write":".*","read":"^r"}]`)
	s.shows("users?columns=name", `[{"name":"bare"},{"name":"guest"}]`)
	_, err := s.dial("bare:", "", amqp.Config{})
	fails(t, err, "403")

	must(t, s.importText(`{"vhosts":[{"name":"t1"}],"queues":[{"vhost":"t1","name":"q"}]}`))
	_, err = s.dial("ops:secret", "t1", amqp.Config{})
	must(t, err)
	s.shows("users/ops?columns=tags", `{"tags":["monitoring","management"]}`)
	if limit := s.Broker().Catalog().Queue("t1", "q").Settings().MaxLength; limit != 10 {
		t.Errorf("a queue that came with its vhost has the limit %d", limit)
	}

	// What an import defines wins, and a user who exists is left alone.
	must(t, s.importText(`{"vhosts":[{"name":"t2"},{"name":"t3"}],"users":[{"name":"ops","password":"own","tags":[]}],
		"permissions":[{"user":"ops","vhost":"t2","configure":"","write":"","read":""}]}`))
	must(t, s.importText(`{"vhosts":[{"name":"t4"}]}`))
	_, err = s.dial("ops:own", "t4", amqp.Config{})
	must(t, err)
	s.shows("users/ops/permissions?columns=configure", `[{"configure":"^c"},{"configure":""},{"configure":"^c"},{"configure":"^c"}]`)
	s.shows("vhost-limits/t1", `[{"vhost":"t1","value":{"max-queues":3}}]`)
	s.shows("vhost-limits/t2", `[{"vhost":"t2","value":{"max-connections":10}}]`)

	// What is deleted stays deleted.
	must(t, s.Broker().Catalog().DeletePolicy("t1", "a", true))
	must(t, s.importText(`{"vhosts":[{"name":"t1","description":"again"}]}`))
	s.shows("operator-policies", `[]`)
}

func TestLimitsOnDefinitionsHoldForEveryRoute(t *testing.T) {
	s := newSite(t).start(`vhost_max = 2
		cluster_queue_limit = 2
		cluster_exchange_limit = 15
		runtime_parameters.limits.policy = 1
		runtime_parameters.limits.shovel = 0
		queue_types.quorum.enabled = false`)
	declare := func(name string, arguments amqp.Table) error {
		_, err := s.guestChannel().QueueDeclare(name, true, false, false, false, arguments)
		return err
	}
	fails(t, declare("a", amqp.Table{"x-queue-type": "quorum"}), "the type quorum is disabled by configuration")
	fails(t, s.importText(`{"vhosts":[{"name":"v"},{"name":"w"}]}`), "cannot create vhost 'w': vhost limit of 2 is reached")
	must(t, s.importText(`{"vhosts":[{"name":"v"}],"queues":[{"vhost":"v","name":"q"}],"exchanges":[{"vhost":"v","name":"x","type":"direct"}]}`))
	fails(t, s.guestChannel().ExchangeDeclare("y", "direct", true, false, false, false, nil), "cannot declare exchange 'y' in vhost '/': exchange limit of 15 is reached")
	fails(t, s.importText(`{"exchanges":[{"vhost":"v","name":"y","type":"direct"}]}`), "exchange limit of 15")

	access, err := s.Broker().Catalog().Connect(catalog.Owner, "v")
	must(t, err)
	fails(t, access.CreateTopic(catalog.TopicSpec{Name: "t", Partitions: 1}), "exchange limit of 15")
	must(t, access.DeleteExchange("x", false))
	fails(t, access.CreateTopic(catalog.TopicSpec{Name: "t", Partitions: 2}), "cannot declare queue 't-1': queue limit in cluster (2) is reached")
	must(t, declare("a", nil))
	must(t, declare("a", nil))
	fails(t, declare("b", nil), "cannot declare queue 'b': queue limit in cluster (2) is reached")
	fails(t, s.importText(`{"queues":[{"vhost":"v","name":"r"}]}`), "queue limit in cluster (2)")

	const policy = `{"vhost":"v","name":"p","pattern":"","definition":{"max-length":1}}`
	must(t, s.importText(`{"policies":[`+policy+`,`+policy+`]}`))
	must(t, s.importText(`{"policies":[`+policy+`]}`))
	fails(t, s.importText(`{"policies":[`+strings.Replace(policy, `"v"`, `"/"`, 1)+`]}`), "component policy is limited to 1")
	fails(t, s.importText(`{"parameters":[{"vhost":"v","component":"shovel","name":"s","value":{"src-uri":"amqp://","dest-uri":"amqp://","src-queue":"q","dest-queue":"r"}}]}`),
		"component shovel is limited to 0")
}

func TestAnUnusableHashStopsOnlyItsUser(t *testing.T) {
	s := newSite(t)
	s.put("d.json", `{"vhosts":[{"name":"/"}],"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}],"users":[
		{"name":"stale","password_hash":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=","hashing_algorithm":"rabbit_password_hashing_sha256","tags":"administrator"},
		{"name":"foreign","password_hash":"abcd","hashing_algorithm":"bcrypt"},
		{"name":"guest","password":"guest","tags":"administrator"}]}`)
	s.start("load_definitions = $(DIR)/d.json").guestChannel()
	if n := s.logged("cannot log in with a password until one is set"); n != 2 {
		t.Errorf("%d notices", n)
	}
	s.start()
	for _, user := range []string{"stale", "foreign"} {
		_, err := s.Broker().Catalog().Authenticate("", user, "any")
		fails(t, err, "needs a new password")
	}
	fails(t, s.Broker().Catalog().DeleteUsers([]string{"guest"}, true), "the last administrator who can log in")
	must(t, s.importText(s.read("definitions")))
}

func TestAnExportHasTheNodesQueueTypeAndKeepsWhatAVhostDoes(t *testing.T) {
	typeIn := func(s *site, want string) {
		t.Helper()
		s.shows("vhosts/%2F?columns=default_queue_type", `{"default_queue_type":"`+want+`"}`)
	}
	source := newSite(t).start("default_queue_type = quorum")
	export := source.read("definitions")
	var file struct {
		Vhosts []struct{ Metadata map[string]any }
	}
	must(t, json.Unmarshal([]byte(export), &file))
	if got := file.Vhosts[0].Metadata["default_queue_type"]; got != "quorum" {
		t.Errorf("the export has %v", got)
	}

	other := newSite(t).start()
	must(t, other.importText(export))
	typeIn(other, "quorum")

	must(t, source.importText(export))
	typeIn(source.start("default_queue_type = stream"), "stream")
}

func TestTheClusterKeepsItsID(t *testing.T) {
	const path = "global-parameters/internal_cluster_id"
	s := newSite(t).start()
	id := s.read(path)
	if !strings.Contains(id, `"rabbitmq-cluster-id-`) || id == newSite(t).start().read(path) || strings.Contains(s.read("definitions"), "cluster-id") {
		t.Errorf("%s is not this cluster's own", id)
	}
	must(t, s.importText(`{"global_parameters":[{"name":"internal_cluster_id","value":"another"}]}`))
	s.start().shows(path, id)
}

func TestInterceptorsStampMessages(t *testing.T) {
	own := amqp.Publishing{Timestamp: time.Unix(5, 0), AppId: "app", Headers: amqp.Table{"timestamp_in_ms": int64(7), "x-routed-by": "me", "other": "kept"}}
	for _, overwrite := range []bool{false, true} {
		s := newSite(t).start(fmt.Sprint("message_interceptors.incoming.set_header_timestamp.overwrite = ", overwrite),
			fmt.Sprint("message_interceptors.incoming.set_header_routing_node.overwrite = ", overwrite))
		ch, node, began := s.guestChannel(), s.Broker().Options().Name, time.Now().UnixMilli()
		_, err := ch.QueueDeclare("q", true, false, false, false, nil)
		must(t, err)
		must(t, ch.QueueBind("q", "", "amq.match", false, amqp.Table{"x-match": "all-with-x", "x-routed-by": node}))
		must(t, ch.Publish("amq.match", "", false, false, amqp.Publishing{}))
		must(t, ch.Publish("", "q", false, false, own))
		for i, stamped := range []bool{true, overwrite} {
			d, _, err := ch.Get("q", true)
			must(t, err)
			millis, _ := d.Headers["timestamp_in_ms"].(int64)
			right := millis == 7 && d.Timestamp.Unix() == 5 && d.Headers["x-routed-by"] == "me"
			if stamped {
				right = millis > began-1000 && millis < time.Now().UnixMilli()+1000 && d.Timestamp.Unix() == millis/1000 && d.Headers["x-routed-by"] == node
			}
			if !right || i == 1 && (d.AppId != "app" || d.Headers["other"] != "kept") {
				t.Errorf("overwrite %v, message %d: %v, %v, %q", overwrite, i, d.Timestamp, d.Headers, d.AppId)
			}
		}
	}
}
