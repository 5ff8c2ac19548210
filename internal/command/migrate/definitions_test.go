package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

const shop = `{
	"vhosts": [{"name": "/", "metadata": {"default_queue_type": "quorum"}}, {"name": "shut"}],
	"users": [{"name": "guest", "password": "changed", "tags": "administrator"}, {"name": "app", "password": "secret", "tags": "management"}],
	"policies": [{"vhost": "/", "name": "p", "pattern": "", "definition": {"max-length": 99}}],
	"exchanges": [{"vhost": "/", "name": "x", "type": "topic"}],
	"queues": [{"vhost": "/", "name": "q"}, {"vhost": "shut", "name": "hidden"}],
	"bindings": [{"vhost": "/", "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "#"}]
}`

func everyVhost(o *Options) { o.Vhosts = nil }

func startShop(t *testing.T) (from, to *site) {
	t.Parallel()
	from, to = start(t), start(t)
	from.define(shop)
	from.amqp, from.http = strings.Replace(from.amqp, ":guest@", ":changed@", 1), strings.Replace(from.http, "guest:guest@", "", 1)
	from.publish(numbered("q", 0, 3)...)
	return from, to
}

func (s *site) admits(user, password string) bool {
	api := reach(s.t, nodeclient.Target{URL: strings.Replace(s.http, "guest:guest", user+":"+password, 1)})
	return api.Get(s.t.Context(), nodeclient.Path("whoami"), nil) == nil
}

func TestDefinitionsComeWholeAndLaterChangesHereStay(t *testing.T) {
	from, to := startShop(t)
	before := to.export()
	dry := to.migrateFrom(from, everyVhost, func(o *Options) { o.DryRun = true })
	dry.has(t, "q", 3, 0, "")
	equal(t, "after a dry run", to.export(), before)

	report := to.migrateFrom(from, everyVhost)
	equal(t, "the dry run's tallies", dry.Definitions, report.Definitions)
	report.has(t, "q", 3, 0, "")
	report.has(t, "hidden", 0, 0, "access to vhost 'shut' refused for user 'guest'")
	equal(t, "definitions", to.export(), from.export())
	equal(t, "the passwords work", to.admits("app", "secret") && to.admits("guest", "changed"), true)

	to.do(http.MethodPut, `{"password": "rotated", "tags": "management"}`, "users", "app")
	from.declare("new", "")
	says(t, to.migrateFrom(from, everyVhost).Notes, "unless --overwrite is given [user 'app']")
	equal(t, "queues", to.export()["queues"], from.export()["queues"])
	equal(t, "the new password stays", to.admits("app", "rotated"), true)

	to.do(http.MethodDelete, "", "users", "app")
	to.migrateFrom(from, func(o *Options) { o.MessagesOnly = true })
	equal(t, "users", len(to.export()["users"]), 1)
	to.do(http.MethodPut, `{"pattern": "q", "definition": {"max-length": 5}}`, "policies", "/", "p")
	to.migrateFrom(from, func(o *Options) { o.Overwrite = true })
	equal(t, "overwritten", to.export(), from.export())
}

func TestTheCommandsOwnLoginOutlivesTheImport(t *testing.T) {
	from, to := startShop(t)
	to.api = reach(t, nodeclient.Target{URL: to.http})
	report := to.migrateFrom(from, func(o *Options) { o.Overwrite = true })
	report.has(t, "q", 3, 0, "")
	says(t, report.Notes, "keeps its password and tags here [user 'guest']")
}

// disguise has the source's HTTP API add members to the lists in some of its responses, and replace their other fields.
func (s *site) disguise(additions map[string]string) {
	behind, _ := url.Parse(s.http)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := httptest.NewRecorder()
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(got, r)
		var answer, more any
		_ = json.Unmarshal(got.Body.Bytes(), &answer)
		if json.Unmarshal([]byte(additions[r.URL.Path]), &more) != nil {
			w.WriteHeader(got.Code)
		} else if list, isList := more.([]any); isList {
			had, _ := answer.([]any)
			answer = slices.Concat(had, list)
		}
		for name, value := range entryOf(more) {
			if list, isList := value.([]any); isList {
				value = append(entryOf(answer)[name].([]any), list...)
			}
			entryOf(answer)[name] = value
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	s.t.Cleanup(proxy.Close)
	s.http = proxy.URL
}

func TestAllThatUsagiLacksIsNamed(t *testing.T) {
	from, to := startShop(t)
	from.disguise(map[string]string{
		"/api/nodes":       `[{"enabled_plugins": ["rabbitmq_management", "rabbitmq_mqtt"]}]`,
		"/api/overview":    `{"listeners": [{"protocol": "mqtt/ssl", "port": 8883}, {"protocol": "https", "port": 15671}]}`,
		"/api/connections": `[{"protocol": "AMQP 1-0", "user": "app", "client_properties": []}]`,
		"/api/shovels":     `[{"name": "fixed", "type": "static"}]`,
		"/api/definitions": `{
			"parameters": [{"vhost": "/", "component": "federation-upstream", "name": "up", "value": {"uri": "amqp://a:secret@b"}}],
			"policies": [{"vhost": "/", "name": "mixed", "pattern": "m", "definition": {"federation-upstream-set": "all", "max-length": 1, "ha-mode": "all"}},
				{"vhost": "/", "name": "federated", "pattern": "f", "definition": {"federation-upstream-set": "all"}}],
			"exchanges": [{"vhost": "/", "name": "dice", "type": "x-jms-topic"}],
			"queues": [{"vhost": "/", "name": "old", "arguments": {"x-strange": 1}}],
			"bindings": [{"vhost": "/", "source": "dice", "destination": "q", "destination_type": "queue"}]}`,
	})
	before := to.export()
	dry := to.migrateFrom(from, func(o *Options) { o.DryRun = true })
	says(t, dry.Refused, "federation-upstream 'up'", "x-jms-topic", "exchange 'dice'", "binding from 'dice'",
		"'federation-upstream-set' is no policy key here [policy 'federated' in vhost '/' policy 'mixed' in vhost '/']")
	says(t, dry.Missing, "[rabbitmq_mqtt]", "[mqtt/ssl on port 8883]", "AMQP 1-0 [user 'app']", "shovel 'fixed'", "'ha-mode'", "'x-strange'")
	equal(t, "it has a password", strings.Contains(fmt.Sprint(dry), "secret"), false)

	_, err := Run(t.Context(), to.api, from.options())
	equal(t, "refused", errors.Is(err, ErrUnsupported), true)
	equal(t, "definitions", to.export(), before)
	to.migrateFrom(from, func(o *Options) { o.SkipUnsupported = true }).has(t, "q", 3, 0, "")
	says(t, to.export()["policies"], "definition:map[ha-mode:all max-length:1] name:mixed")
	says(t, to.export()["queues"], "arguments:map[x-queue-type:classic x-strange:1]")
	equal(t, "policies", len(to.export()["policies"]), 3)
}

func TestAWrongSourceIsRefusedAndNoPasswordIsShown(t *testing.T) {
	from, to := startShop(t)
	other, secure := start(t), httptest.NewUnstartedServer(nil)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	login := func(url, login string) string { return strings.Replace(url, "guest:changed", login, 1) }
	for _, c := range []struct{ amqp, http, want string }{
		{from.amqp, other.http, "different brokers"},
		{from.amqp, to.http, "different brokers"},
		{to.amqp, to.http, "the very usagi"},
		{to.amqp, other.http, "the very usagi"},
		{login(from.amqp, "guest:secret"), from.http, `refused the login of user "guest"`},
		{login(from.amqp, "guest:secret"), other.http, `refused the login of user "guest"`},
		{login(from.amqp, "app:secret"), from.http, "no administrator"},
		{login(from.amqp, "guest:secret/x"), from.http, "percent-encode"},
		{login(from.amqp, "guest:secret%"), from.http, "percent-encode"},
		{login(from.amqp, "guest:12?secret"), from.http, "percent-encode"},
		{from.amqp, strings.Replace(other.http, ":guest", ":secret#", 1), "--from-http"},
		{"amqps://guest:secret@" + secure.Listener.Addr().String(), other.http, "--from-ca-file"},
		{from.amqp, secure.URL, "--from-ca-file"},
		{from.amqp, " ", "--from-http"},
		{other.http, other.http, "--from-amqp must be"},
		{"amqp://" + from.broker.AMQPAddr(), from.http, "needs a login"},
		{"amqp://guest:secret@" + secure.Listener.Addr().String(), other.http, "does not answer as a port for AMQP"},
		{"amqp://guest:secret@" + from.broker.AMQPAddr() + "/shut", from.http, "--vhost"},
	} {
		o := from.options()
		o.AMQP, o.HTTP, o.Vhosts = c.amqp, c.http, nil
		_, err := Run(t.Context(), to.api, o)
		says(t, err, c.want)
		equal(t, "it has a password", strings.Contains(fmt.Sprint(err), "secret"), false)
	}
	equal(t, "at the source", from.depth("q"), 3)
	equal(t, "queues here", len(to.export()["queues"]), 0)
}

func TestOnlyShovelsThatCannotRunTwiceComeUnasked(t *testing.T) {
	from, to := startShop(t)
	shovel := func(name, uri string) string {
		return fmt.Sprintf(`{"vhost": "/", "component": "shovel", "name": %q, "value":
			{"src-uri": "amqp://", "src-queue": "in", "dest-uri": [%q], "dest-queue": "out"}}`, name, uri)
	}
	from.disguise(map[string]string{"/api/definitions": `{"parameters": [` + shovel("near", "amqp:///%2F") + "," + shovel("far", from.amqp) + "]}"})
	report := to.migrateFrom(from, func(o *Options) {
		o.Progress = func(Progress) { equal(t, "shovels while messages move", len(to.export()["parameters"]), 0) }
	})
	says(t, report.Notes, "until it stops [shovel 'near'", "before the source stops [shovel 'far'")
	equal(t, "shovels", len(to.export()["parameters"]), 1)
	to.migrateFrom(from, func(o *Options) { o.AllShovels = true })
	equal(t, "shovels with --shovels", len(to.export()["parameters"]), 2)
}
