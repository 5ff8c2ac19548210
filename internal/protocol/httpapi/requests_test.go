package httpapi

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
)

func TestABadRequestNamesTheFieldAndChangesNothing(t *testing.T) {
	const (
		publish = `POST exchanges/%2F/amq.default/publish {"routing_key":"q","payload":"%","payload_encoding":"string","properties":{},`
		get     = `POST queues/%2F/q/get {"count":1,"ackmode":"ack_requeue_false","encoding":"auto",`
	)
	s := start(t)
	s.prepare("PUT queues/%2F/q")
	s.publish("q", "kept")
	before := s.call("GET definitions").text
	for line, named := range map[string]string{
		"PUT vhosts/v {\n\"tags\":}":                                                                  "line 2, column 8",
		`PUT vhosts/v [1]`:                                                                            "must be an object",
		`PUT vhosts/v {"tags":5}`:                                                                     "tags must be",
		`PUT vhosts/v {"default_queue_type":"x"}`:                                                     "default_queue_type",
		`PUT vhosts/v {"tracing":true}`:                                                               "tracing",
		`PUT vhosts/%FF`:                                                                              "UTF-8",
		"PUT vhosts/" + strings.Repeat("v", 256):                                                      "limit is 255",
		`PUT vhosts/v {"x":` + strings.Repeat("[", 1e6):                                               "nested more than 100",
		`PUT users/u {"password":"p"}`:                                                                "tags is missing",
		`PUT users/u {"tags":"","password_hash":"AAAA"}`:                                              "password hash",
		`PUT users/u {"tags":"","limits":{"max-queues":1}}`:                                           "max-queues",
		`POST users/bulk-delete {"users":["guest",1]}`:                                                "users must be",
		`PUT permissions/%2F/guest {"configure":"","write":""}`:                                       "read is missing",
		"PUT permissions/%2F/nobody " + everything:                                                    "vhost_or_user_not_found",
		`PUT topic-permissions/%2F/guest {"exchange":"x","write":"(","read":""}`:                      "write pattern",
		`PUT vhost-limits/%2F/max-queues {"value":1.5}`:                                               "value must be a whole number",
		`PUT user-limits/guest/max-channels {}`:                                                       "value is missing",
		`PUT policies/%2F/p {"pattern":"","definition":{"max-size":1}}`:                               "max-size",
		`PUT policies/%2F/p {"pattern":"","definition":{"expires":1},"priority":"high"}`:              "priority must be",
		`PUT parameters/federation-upstream/%2F/s {"value":{}}`:                                       "'federation-upstream'",
		`PUT global-parameters/g {}`:                                                                  "value is missing",
		`PUT global-parameters/g {"value":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + "}": "value is nested",
		`PUT cluster-name {"name":7}`:                                                                 "name must be",
		`PUT queues/%2F/n {"durable":"yes"}`:                                                          "durable must be",
		`PUT queues/%2F/n {"exclusive":true}`:                                                         "exclusive",
		`PUT queues/%2F/n {"arguments":{"x-message-ttl":"x"}}`:                                        "x-message-ttl",
		`PUT queues/%2F//`:                                                                            "name is empty",
		"PUT queues/%2F/" + strings.Repeat("n", 256):                                                  "limit is 255",
		`PUT queues/%2F/q {"durable":true}`:                                                           "inequivalent arg 'durable'",
		`DELETE queues/%2F/q?if-empty=yes`:                                                            "if-empty",
		`DELETE queues/%2F/q?if-empty=True`:                                                           "not empty",
		`DELETE usagi/queues/%2F/q?if-empty=True`:                                                     "not empty",
		`DELETE queues/%2F/q?if-empty=true;x`:                                                         "query is malformed",
		`PUT exchanges/%2F/x {"type":"odd"}`:                                                          "exchange type 'odd'",
		`POST bindings/%2F/e/amq.topic/q/q {"arguments":"none"}`:                                      "arguments is invalid",
		publish + `"payload_encoding":"base64"}`:                                                      "payload is not base64",
		publish + `"payload_encoding":"hex"}`:                                                         "payload_encoding",
		publish + `"payload":{}}`:                                                                     "payload must be",
		publish + `"properties":{"priority":256}}`:                                                    "priority must be",
		publish + `"properties":{"expiration":"soon"}}`:                                               "expiration",
		publish + `"properties":{"user_id":"another"}}`:                                               "user_id",
		publish + `"routing_key":"` + strings.Repeat("q", 256) + `"}`:                                 "routing_key",
		publish + `"properties":{"headers":{"h":"` + strings.Repeat("h", 128<<10) + `"}}}`:            "properties take more",
		get + `"ackmode":"ack"}`:                                                                      "ackmode",
		get + `"encoding":"utf8"}`:                                                                    "encoding",
		get + `"count":-1}`:                                                                           "count",
		get + `"truncate":-1}`:                                                                        "truncate",
		"GET queues?page=0":                                                                           "invalid_pagination_parameters",
		"GET queues?page=1&page_size=501":                                                             "page size 501",
		"GET queues?page=9223372036854775807":                                                         "page_out_of_range",
		"GET queues?page=1&use_regex=true&name=(":                                                     "name is not a regular expression",
		"GET queues?lengths_age=60&lengths_incr=0":                                                    "lengths_incr",
		"GET overview?msg_rates_age=86400&msg_rates_incr=1":                                           "at most 1000 samples",
		"GET queues?columns=" + strings.Repeat("a,", 500):                                             "columns",
		"GET health/checks/certificate-expiration/1/eons":                                             "unit",
		`POST definitions {"vhosts":[{"name":"v"}],"queues":[{"vhost":"v","name":"n"},{"vhost":"v","name":1}]}`: "queues[1].name",
		`POST definitions {"vhosts":[{"name":"v"}],"queues":[{"vhost":"w","name":"n"}]}`:                        "queue 'n' in vhost 'w'",
	} {
		s.call(line).is(400).says(named)
	}
	s.call("GET definitions").equals(before)
	s.call("GET queues/%2F/q").has(`{"messages":1}`)
}

func TestUnknownPathsAndMethods(t *testing.T) {
	s := start(t)
	for path := range strings.FieldsSeq("/ nothing queues/%2F/q exchanges/%2F/x users/u users/u/permissions nodes/n connections/c channels/c policies/%2F/p definitions//") {
		s.call("GET " + path).is(404).equals(`{"error":"Object Not Found","reason":"Not Found"}`)
	}
	if allowed := s.call("POST overview").is(405).Header.Get("Allow"); allowed != "GET, HEAD, OPTIONS" {
		t.Errorf("Allow is %q", allowed)
	}
	s.call("HEAD overview").is(200)
}

func TestAnyNameWillDo(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a/b", "/a/", ".", "..", "100%", "%2F", "a+b c", "注文 #1?", "<b>&", "{name}"} {
		escaped := url.PathEscape(name)
		there := escaped + "/" + escaped
		for _, path := range []string{"vhosts/" + escaped, "queues/" + there, "exchanges/" + there} {
			s.call("PUT " + path).is(201)
			s.call("PUT " + path + "/").is(204)
			s.call("GET " + path + "/").has(`{"name":"` + name + `"}`)
		}
		bindings := "bindings/" + escaped + "/e/" + escaped + "/q/" + escaped
		location := s.call("POST " + bindings + ` {"routing_key":"` + name + `"}`).is(201).Header.Get("Location")
		_, key, _ := strings.Cut(location, "/")
		s.call("GET " + bindings + "/" + key).has(`{"routing_key":"` + name + `"}`)
		s.prepare("DELETE "+bindings+"/"+key, "DELETE queues/"+there, "DELETE vhosts/"+escaped)
	}
	s.call("PUT queues/%2F/注文").is(201) // as curl sends it
	s.call("GET queues").lists("注文")
}

func TestABodyHasALimit(t *testing.T) {
	s := start(t, func(_ *broker.Options, o *Options) { o.MaxBody = 100 })
	s.call("PUT vhosts/v {}" + strings.Repeat(" ", 98)).is(201)
	s.call("PUT vhosts/w {}" + strings.Repeat(" ", 99)).is(413).says("100 bytes")
	unsized, err := http.NewRequest("PUT", "http://guest:guest@"+s.address+"/api/vhosts/w", io.MultiReader(strings.NewReader("{}"+strings.Repeat(" ", 99))))
	must(t, err)
	response, err := s.client.Do(unsized)
	must(t, err)
	response.Body.Close()
	reply{TB: t, Response: response, to: "a chunked body"}.is(413)
}

// A pipeListener has no sockets, so that a test can have a clock of its own.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func TestASlowClientIsDropped(t *testing.T) {
	s := start(t)
	synctest.Test(t, func(t *testing.T) {
		// The broker runs outside the bubble, and none of these requests waits for it.
		server, pipes := &Server{broker: s.broker, options: s.server.options, logger: s.server.logger, routes: s.server.routes}, make(pipeListener)
		server.closing, server.stop = context.WithCancel(t.Context())
		server.ServeOwner(pipes)
		defer server.Close()
		send := func(text string) net.Conn {
			ours, theirs := net.Pipe()
			pipes <- theirs
			_, err := io.WriteString(ours, text)
			must(t, err)
			return ours
		}
		for _, c := range []struct {
			sent, handle string
			after        time.Duration
		}{
			{"GET /api/whoami HTTP/1.1\r\n", "", headerTimeout},
			{"PUT /api/vhosts/v HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", "HTTP/1.1 408", stallTimeout},
			{"GET /api/whoami HTTP/1.1\r\nHost: x\r\n\r\n", "HTTP/1.1 200", idleTimeout},
		} {
			began := time.Now()
			got, _ := io.ReadAll(send(c.sent))
			if took := time.Since(began); !strings.HasPrefix(string(got), c.handle) || took < c.after || took > c.after+time.Second {
				t.Errorf("%q: got %q, and the end after %v", c.sent, got, took)
			}
		}
		deaf := send("GET /api/whoami HTTP/1.1\r\nHost: x\r\n\r\n")
		time.Sleep(stallTimeout + time.Second)
		if response, err := http.ReadResponse(bufio.NewReader(deaf), nil); err == nil {
			t.Errorf("a client that did not read still got %s", response.Status)
		}
	})
}

func TestAListenerTakesOnlySoManyConnections(t *testing.T) {
	track := start(t).server.limitConnections(viaPublicPort)
	t.Cleanup(func() {
		for range maxConnections { // which count for the whole process
			track(nil, http.StateClosed)
		}
	})
	admits := func() bool {
		ours, theirs := net.Pipe()
		defer ours.Close()
		track(theirs, http.StateNew)
		return ours.SetDeadline(time.Time{}) == nil
	}
	for range maxConnections {
		if !admits() {
			t.Fatal("turned away below the limit")
		}
	}
	if admits() {
		t.Error("admitted past the limit")
	}
	track(nil, http.StateClosed)
	track(nil, http.StateHijacked)
	if !admits() {
		t.Error("turned away after one had left")
	}
}
