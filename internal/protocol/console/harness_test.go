package console_test

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// timeout is long, since it is spent only on a failure.
const timeout = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// A site is a running node. Every user's password is their name.
type site struct {
	testing.TB
	node       *node.Node
	base, amqp string
}

func start(t testing.TB, adjust ...func(*config.HTTP)) site {
	settings := config.Config{
		Name: "rabbit@test", DataDir: t.TempDir(), Hashing: "sha256", DiskFreeLimit: &config.Amount{Bytes: 1},
		Listeners: []config.Listener{
			{Protocol: config.AMQP, Addr: "127.0.0.1:0"}, {Protocol: config.API, Addr: "127.0.0.1:0"},
			{Protocol: config.Metrics, Addr: "127.0.0.1:0"}, {Protocol: config.Kafka, Addr: "127.0.0.1:0"},
		},
	}
	for _, change := range adjust {
		change(&settings.HTTP)
	}
	n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: quiet, Version: "1.2.3"})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	forHTTP, _ := n.Addr(config.API)
	forAMQP, _ := n.Addr(config.AMQP)
	return site{t, n, "http://" + forHTTP.String() + settings.HTTP.PathPrefix + "/", forAMQP.String()}
}

// api takes "METHOD PATH BODY" as guest, and returns the last reply. Each call must succeed.
func (s site) api(lines ...string) (text string) {
	s.Helper()
	for _, line := range lines {
		p := s.ask(line)
		text = p.html
		if p.StatusCode/100 != 2 {
			s.Fatalf("%.300s: %d %s", line, p.StatusCode, text)
		}
	}
	return text
}

func (s site) ask(line string) page {
	s.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	return s.stranger().with("Authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=").send(method, "api/"+path, body)
}

// holds wants the API's reply to a GET to have some text.
func (s site) holds(path string, parts ...string) {
	s.Helper()
	text := s.api("GET " + path)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%s lacks %s: %s", path, part, text)
		}
	}
}

func (s site) lacks(path string) {
	s.Helper()
	s.ask("GET " + path).is(http.StatusNotFound)
}

func (s site) length(queue string) int {
	s.Helper()
	var q struct{ Messages int }
	must(s, json.Unmarshal([]byte(s.api("GET queues/%2F/"+queue)), &q))
	return q.Messages
}

// addUser grants the user the same pattern for all three permissions in the vhost "/".
func (s site) addUser(name, tags, pattern string) {
	s.Helper()
	s.api(fmt.Sprintf(`PUT users/%s {"password":%[1]q,"tags":%q}`, name, tags),
		fmt.Sprintf(`PUT permissions/%%2F/%s {"configure":%q,"write":%[2]q,"read":%[2]q}`, name, pattern))
}

func (s site) publish(queue string, bodies ...string) {
	s.Helper()
	for _, body := range bodies {
		s.api(fmt.Sprintf(`POST exchanges/%%2F/amq.default/publish {"routing_key":%q,"properties":{},"payload_encoding":"string","payload":%q}`, queue, body))
	}
}

// deadLetters leaves the bodies in the queue "dead", where "jobs" has sent them.
func (s site) deadLetters(bodies ...string) {
	s.Helper()
	s.api(`PUT queues/%2F/dead {}`, `PUT queues/%2F/jobs {"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	s.publish("jobs", bodies...)
	s.api(`POST queues/%2F/jobs/get {"count":1000,"ackmode":"reject_requeue_false","encoding":"auto"}`)
	eventually(s, "the dead letters arrive", func() bool { return s.length("dead") == len(bodies) })
}

func (s site) dial(vhost, client string) *amqp.Channel {
	s.Helper()
	conn, err := amqp.DialConfig("amqp://guest:guest@"+s.amqp, amqp.Config{Vhost: vhost, Properties: amqp.Table{"connection_name": client, client: client}})
	must(s, err)
	s.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(s, err)
	return ch
}

// A visitor is a browser that runs no scripts.
type visitor struct {
	site
	client *http.Client
	header http.Header
}

func (s site) stranger() visitor {
	jar, err := cookiejar.New(nil)
	must(s, err)
	return visitor{s, &http.Client{Jar: jar}, http.Header{}}
}

func (s site) logIn(user string) visitor {
	s.Helper()
	v := s.stranger()
	v.get("login").submit("username", user, "password", user).is(200).isAt("")
	return v
}

func (v visitor) with(name, value string) visitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

type page struct {
	*http.Response
	by   visitor
	html string
}

func (v visitor) get(address string) page {
	v.Helper()
	return v.send(http.MethodGet, address, "")
}

func (v visitor) send(method, address, body string) page {
	v.Helper()
	r, err := http.NewRequestWithContext(v.Context(), method, v.base+strings.TrimPrefix(address, "./"), strings.NewReader(body))
	must(v, err)
	r.Header = v.with("Content-Type", "application/x-www-form-urlencoded").header
	response, err := v.client.Do(r)
	must(v, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(v, err)
	return page{response, v, string(text)}
}

var (
	tags      = regexp.MustCompile(`(?s)<dialog.*?</dialog>|<[^>]*>`)
	anchors   = regexp.MustCompile(`(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>`)
	postForms = regexp.MustCompile(`<form class="card form[^"]*" method="post" action="([^"]*)"`)
	hidden    = regexp.MustCompile(`name="(token|draft|ticket|shown)" value="([^"]*)"`)
	inputs    = regexp.MustCompile(`<input type="(?:text|checkbox)" id="field-[^"]*" name="([^"]*)"[^>]*?(?: value="([^"]*)"| (checked))`)
	choices   = regexp.MustCompile(`(?s)<select id="[^"]*" name="([^"]*)".*?<option value="([^"]*)" selected`)
	areas     = regexp.MustCompile(`(?s)<textarea id="[^"]*" name="([^"]*)"[^>]*>\n(.*?)</textarea>`)
)

func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(markup, " "))), " ")
}

func (p page) is(status int) page {
	p.by.Helper()
	if p.StatusCode != status {
		p.by.Fatalf("%s: got %d, want %d: %s", p.Request.URL, p.StatusCode, status, textOf(p.html))
	}
	return p
}

func (p page) isAt(address string) page {
	p.by.Helper()
	if got := p.Request.URL.String(); got != p.by.base+address {
		p.by.Fatalf("got to %s, want %q: %s", got, address, textOf(p.html))
	}
	return p
}

func (p page) says(parts ...string) page {
	p.by.Helper()
	for _, part := range parts {
		if text := textOf(p.html); !strings.Contains(text, part) {
			p.by.Errorf("%s does not say %q: %s", p.Request.URL, part, text)
		}
	}
	return p
}

func (p page) omits(parts ...string) page {
	p.by.Helper()
	for _, part := range parts {
		if text := textOf(p.html); strings.Contains(text, part) {
			p.by.Errorf("%s says %q: %s", p.Request.URL, part, text)
		}
	}
	return p
}

// follow takes the last link with a label, which is the page's own if the menu has one too.
func (p page) follow(label string) page {
	p.by.Helper()
	var address string
	for _, a := range anchors.FindAllStringSubmatch(p.html, -1) {
		if textOf(a[2]) == label {
			address = html.UnescapeString(a[1])
		}
	}
	if address == "" {
		p.by.Fatalf("%s has no link %q: %s", p.Request.URL, label, textOf(p.html))
	}
	return p.by.get(address)
}

// fields are what the page's form would send as it is.
func (p page) fields() url.Values {
	values := url.Values{}
	for _, kind := range []*regexp.Regexp{hidden, inputs, choices, areas} {
		for _, field := range kind.FindAllStringSubmatch(p.html, -1) {
			values.Set(field[1], html.UnescapeString(strings.Join(field[2:], "")))
		}
	}
	return values
}

// submit sends the page's form, with some fields filled in.
func (p page) submit(namesAndValues ...string) page {
	p.by.Helper()
	form, values := postForms.FindStringSubmatch(p.html), p.fields()
	if form == nil {
		p.by.Fatalf("%s has no form: %s", p.Request.URL, textOf(p.html))
	}
	for i := 0; i < len(namesAndValues); i += 2 {
		values.Set(namesAndValues[i], namesAndValues[i+1])
	}
	return p.by.send(http.MethodPost, html.UnescapeString(form[1]), values.Encode())
}
