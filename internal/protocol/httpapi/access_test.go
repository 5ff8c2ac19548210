package httpapi

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// admitted says whom each route should admit, apart from the table that is under test. The first
// that fits counts, and a route that fits none is for administrators.
var admitted = []struct{ routes, users string }{
	{`GET /api/(version|auth|usagi/status/started|health/checks/(is-in-service|reached-.*|below-.*|ready-.*))`, "stranger untagged management policymaker monitoring"},
	{`GET (/metrics.*|/api/nodes.*|/api/usagi/cluster)`, "monitoring"},
	{`\w+ /api/(policies/.*/.*|parameters.*|global-parameters.*)`, "policymaker"},
	{`\w+ /api/(connections|channels|consumers|exchanges|queues|bindings).*`, "management policymaker monitoring"},
	{`GET /api/(whoami|overview|cluster-name|usagi/amqp|vhosts(/.*/(connections|channels))?|(operator-)?policies(/{vhost})?)`, "management policymaker monitoring"},
	{`GET /api/((vhost|user)-limits|feature-flags|deprecated-features|aliveness-test|health).*`, "management policymaker monitoring"},
	{`\w+ /api/usagi/(explain|drops|doctor|topics|groups|.*/(explain|messages|dependents|replay|move|delete)).*`, "management policymaker monitoring"},
	{`\w+ /api/usagi/(permitted|preview/(connections|queues|exchanges|bindings|usagi/topics))/.*`, "management policymaker monitoring"},
	{`\w+ /api/usagi/preview/(policies|parameters|shovels)/.*`, "policymaker"},
	{`GET /api/shovels.*`, "policymaker monitoring"},
	{`DELETE /api/shovels.*`, "policymaker"},
	{`POST /api/usagi/(reset|cluster/join)`, "owner"},
	{`.*`, ""},
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

// sample fills a pattern with names that do not exist, but for the caller's and a vhost's.
func (r route) sample(vhost, user string) string {
	known := map[string]string{"{vhost}": vhost, "{user}": user, "{node}": nodeName}
	return r.method + " " + wildcard.ReplaceAllStringFunc(r.pattern, func(name string) string { return cmp.Or(known[name], "x") }) + " ["
}

func TestEveryTagAgainstEveryRoute(t *testing.T) {
	s := start(t)
	var strangers sync.WaitGroup // a refused login is slow
	defer strangers.Wait()
	users := []string{"untagged", "management", "policymaker", "monitoring", "administrator"}
	for _, r := range allRoutes {
		rule := slices.IndexFunc(admitted, func(a struct{ routes, users string }) bool {
			return regexp.MustCompile("^(" + a.routes + ")$").MatchString(r.method + " " + r.pattern)
		})
		try := func(user string) {
			a := s.as(user).call(r.sample("v", user))
			wanted := user == "administrator" && admitted[rule].users != "owner" || slices.Contains(strings.Fields(admitted[rule].users), user)
			if (a.StatusCode != 401) != wanted || a.StatusCode == 500 || a.StatusCode == 405 {
				t.Errorf("%s: got %d %s, and being admitted should be %v", a.to, a.StatusCode, a.text, wanted)
			}
		}
		strangers.Go(func() { try("stranger") })
		for _, user := range users {
			d := catalog.InitialDefinitions("v", user, user) // afresh, since a route may have taken something away
			d.Users[0].Tags = []string{user}
			must(t, s.broker.Catalog().Define(d))
			try(user)
		}
	}
}

func TestNoRouteIsHiddenByAnother(t *testing.T) {
	table := newRouter(allRoutes)
	for _, wanted := range table {
		found, _ := table.find(&http.Request{Method: wanted.method}, wanted.pattern)
		if found == nil || found.pattern != wanted.pattern {
			t.Errorf("%s %s leads to %v", wanted.method, wanted.pattern, found)
		}
	}
}

func TestEveryRouteOfAVhostKeepsOutThoseWithoutPermissions(t *testing.T) {
	s := start(t)
	outsider := s.addUser("outsider", "management,policymaker")
	for _, r := range allRoutes {
		if strings.Contains(r.pattern, "{vhost}") {
			outsider.call(r.sample("%2F", "outsider")).is(401)
			s.call(r.sample("missing", "guest")).is(404)
		}
	}
}

func TestListingsShowOnlyTheCallersVhosts(t *testing.T) {
	s := start(t)
	for _, vhost := range []string{"ours", "secret"} {
		s.prepare("PUT vhosts/"+vhost, "PUT queues/"+vhost+"/q", "PUT vhost-limits/"+vhost+`/max-queues {"value":9}`,
			"PUT policies/"+vhost+`/p {"pattern":"","definition":{"max-length":1}}`,
			"PUT operator-policies/"+vhost+`/p {"pattern":"","definition":{"max-length":1}}`)
	}
	user, monitor, admin := s.addUser("user", "policymaker", "ours"), s.addUser("monitor", "monitoring"), s.addUser("admin", "administrator")
	for who, vhost := range map[*site]string{&s: "secret", &user: "ours"} {
		_, ch := who.dial(vhost)
		_, err := ch.Consume("q", "", false, false, false, false, nil)
		must(t, err)
	}
	for path := range strings.FieldsSeq("vhosts queues exchanges bindings consumers connections channels policies operator-policies parameters vhost-limits") {
		admin.call("GET " + path).says(`"secret"`)
		if a := user.call("GET " + path).says(`"ours"`); strings.Contains(a.text, "secret") {
			t.Errorf("%s: got %s", a.to, a.text)
		}
	}
	user.call("GET overview").has(`{"object_totals":{"queues":1,"exchanges":7,"consumers":1,"connections":1,"channels":1}}`)
	user.call("GET overview?columns=node,listeners,churn_rates").equals(`{}`)
	monitor.call("GET overview").has(`{"node":"rabbit@test","object_totals":{"queues":2,"connections":2}}`)
	monitor.call("GET vhosts").lists("/", "ours", "secret")
	monitor.call("GET connections").says("secret")
	monitor.call("GET vhost-limits/secret").has(`[{"value":{"max-queues":9}}]`)
	monitor.call("GET queues").lists()
	user.call("GET user-limits/guest").is(401)
}

func TestPermissionsGateWhatIsDoneInAVhost(t *testing.T) {
	const get = ` {"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`
	s := start(t)
	user, admin := s.addUser("user", "management"), s.addUser("admin", "administrator")
	for _, c := range []struct{ line, needs string }{
		{"PUT queues/%2F/new", "configure"},
		{"DELETE queues/%2F/q", "configure"},
		{`PUT exchanges/%2F/new {"type":"topic"}`, "configure"},
		{"DELETE exchanges/%2F/x", "configure"},
		{"DELETE queues/%2F/q/contents", "read"},
		{"POST queues/%2F/q/get" + get, "read"},
		{`POST exchanges/%2F/x/publish {"routing_key":"","properties":{},"payload":"","payload_encoding":"string"}`, "write"},
		{"POST bindings/%2F/e/x/q/q", "read write"},
		{"DELETE bindings/%2F/e/x/q/q/~", "read write"},
	} {
		for _, lacking := range []string{"configure", "write", "read"} {
			s.prepare("PUT queues/%2F/q", "PUT exchanges/%2F/x", "POST bindings/%2F/e/x/q/q",
				"PUT permissions/%2F/user "+strings.Replace(everything, lacking+`":".*`, lacking+`":"`, 1))
			admin.call(c.line).is(401).says("Access refused.")
			if strings.Contains(c.needs, lacking) {
				user.call(c.line).says(lacking + " access to")
			} else {
				user.prepare(c.line)
			}
		}
	}
}

func TestAPolicymakerCannotLiftWhatAnAdministratorSet(t *testing.T) {
	s := start(t)
	maker := s.addUser("maker", "policymaker", "%2F")
	s.prepare(`PUT vhost-limits/%2F/max-queues {"value":1}`, `PUT operator-policies/%2F/cap {"pattern":"","definition":{"max-length":1}}`)
	for _, path := range []string{"parameters/vhost-limits/%2F/limits", "parameters/operator_policy/%2F/cap"} {
		maker.call("DELETE " + path).is(401)
		maker.call("PUT " + path + ` {"value":{}}`).is(401)
		maker.call("GET " + path).is(200)
	}
	s.prepare(`PUT cluster-name {"name":"shop"}`)
	maker.call(`PUT global-parameters/cluster_name {"value":"mine"}`).is(401)
	maker.call("DELETE global-parameters/cluster_name").is(401)
	s.call("GET cluster-name").equals(`{"name":"shop"}`)
}

func TestOnlyItsUserOrAnAdministratorClosesAConnection(t *testing.T) {
	s := start(t)
	user, other, monitor := s.addUser("user", "management", "%2F"), s.addUser("other", "management", "%2F"), s.addUser("monitor", "monitoring")
	for _, closer := range []site{user, s} {
		conn, _ := user.dial("/")
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		for _, path := range []string{"connections/" + nameOf(conn), "connections/username/user", "channels/" + nameOf(conn) + "%20(1)"} {
			other.call("GET " + path).is(401)
			monitor.call("GET " + path).is(200)
		}
		monitor.call("DELETE connections/" + nameOf(conn)).is(401)
		other.call("DELETE connections/username/user").is(401)
		closer.with("X-Reason", "tidying").call("DELETE connections/" + nameOf(conn)).is(204)
		if err := receive(t, closed); err.Code != 320 || err.Reason != "CONNECTION_FORCED - tidying" {
			t.Errorf("closed with %v", err)
		}
	}
}

// A farListener makes its clients seem to be on another machine.
type farListener struct{ net.Listener }

type farConn struct{ net.Conn }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func (s site) through(serve func(net.Listener)) site {
	listener := listen(s)
	serve(listener)
	s.address = listener.Addr().String()
	return s
}

func TestGuestLogsInFromLoopbackOnly(t *testing.T) {
	s := start(t)
	s.addUser("user", "management")
	far := s.through(func(l net.Listener) { s.server.Serve(farListener{l}) })
	far.with("X-Forwarded-For", "127.0.0.1").call("GET whoami").is(401)
	far.as("user").call("GET whoami").has(`{"name":"user","tags":["management"]}`)
}

func TestTheListenersThatAskForNoLogin(t *testing.T) {
	s := start(t, func(_ *broker.Options, o *Options) { o.PathPrefix = "mq/" }).as("")
	owner, scraper := s.through(s.server.ServeOwner), s.through(s.server.ServeMetrics)
	owner.prepare("PUT vhosts/v", "PUT queues/v/q")
	owner.call("GET queues").lists("q")
	owner.call("GET vhosts/v/permissions").lists()
	scraper.call("GET /metrics/per-object").says(`queue="q"`)
	for _, r := range allRoutes {
		if !strings.HasPrefix(r.pattern, "/metrics") {
			scraper.call(r.sample("v", "guest")).is(404)
		}
	}
	if a := s.call("GET /mq/api/queues").is(401); !strings.HasPrefix(a.Header.Get("WWW-Authenticate"), "Basic ") {
		t.Errorf("no challenge in %v", a.Header)
	}
	s.as("guest").call("GET /mq/api/queues").lists("q")
	s.as("guest").call("GET /api/queues").is(404)
}

func TestAnotherSiteCannotUseACachedLogin(t *testing.T) {
	const change, there = `POST definitions {"vhosts":[{"name":"planted"}]}`, "https://there.example"
	for _, allowed := range [][]string{nil, {"*"}, {"https://friend.example"}} {
		s := start(t, func(_ *broker.Options, o *Options) { o.CORSOrigins = allowed })
		for _, kind := range []string{"text/plain", "multipart/form-data", "application/x-www-form-urlencoded"} {
			s.with("Content-Type", kind, "Origin", there, "Sec-Fetch-Site", "cross-site").call(change).is(403)
			s.with("Content-Type", kind, "Origin", there).call(change).is(403)
			s.with("Content-Type", kind, "Origin", "null").call(change).is(403)
		}
		if a := s.with("Origin", there).call("OPTIONS definitions"); a.Header.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("with %v allowed, got %v", allowed, a.Header)
		}
		s.call("GET vhosts").lists("/")
		s.with("Origin", "http://"+s.address).call(change).is(204)
	}
}

func TestAListedSiteMayCall(t *testing.T) {
	const friend = "https://friend.example"
	for allowed, granted := range map[string]string{friend: friend + " true", "*": "* "} {
		s := start(t, func(_ *broker.Options, o *Options) { o.CORSOrigins, o.CORSMaxAge = []string{allowed}, time.Minute })
		s = s.with("Origin", friend, "Sec-Fetch-Site", "cross-site", "Access-Control-Request-Headers", "authorization")
		header := s.as("").call("OPTIONS queues/%2F/q").is(200).Header
		var got []string
		for name := range strings.FieldsSeq("Allow-Origin Allow-Credentials Allow-Headers Max-Age Allow-Methods") {
			got = append(got, header.Get("Access-Control-"+name))
		}
		if wanted := granted + " authorization 60 DELETE, GET, HEAD, OPTIONS, PUT"; strings.Join(got, " ") != wanted {
			t.Errorf("got %q, want %s", got, wanted)
		}
		s.call("PUT queues/%2F/q").is(201)
	}
}

func TestNoSecretIsLoggedOrQuoted(t *testing.T) {
	s := start(t)
	user := s.addUser("user", "management")
	wrong := &http.Request{Header: http.Header{}}
	wrong.SetBasicAuth("guest", "s3cret")
	said := []reply{
		s.as("").with("Authorization", wrong.Header.Get("Authorization")).call("GET whoami").is(401),
		user.call("GET auth/hash_password/s3cret").is(401),
		s.call(`PUT users/u {"tags":"","password":"s3cret"}`).is(201),
		s.call(`PUT users/u {"tags":"","password":["s3cret"]}`).is(400),
		s.call(`PUT users/u {"tags":"","password_hash":"s3cret!"}`).is(400),
		s.call(`POST definitions {"users":[{"name":"u","password":s3cret}]}`).is(400),
		s.call("GET users/u"),
	}
	s.log.Lock()
	defer s.log.Unlock()
	texts := []string{s.log.String()}
	for _, a := range said {
		texts = append(texts, a.text)
	}
	if text := strings.Join(texts, "\n"); strings.Contains(text, "s3cret") || !strings.Contains(text, "wrong password for user 'guest'") {
		t.Errorf("got %s", text)
	}
}

func TestTheTunnelSpeaksAMQPAsTheCaller(t *testing.T) {
	s := start(t)
	s.addUser("user", "management", "%2F").call("GET usagi/amqp").is(426)
	socket, err := net.Dial("tcp", s.address)
	must(t, err)
	_, err = io.WriteString(socket, "GET /api/usagi/amqp HTTP/1.1\r\nHost: x\r\nAuthorization: Basic dXNlcjp1c2Vy\r\nUpgrade: amqp\r\n\r\n")
	must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(socket), nil)
	must(t, err)
	if response.StatusCode != 101 {
		t.Fatalf("got %s", response.Status)
	}
	conn, err := amqp.Open(socket, amqp.Config{Vhost: "/", Locale: "en_US", SASL: []amqp.Authentication{&amqp.ExternalAuth{}}})
	must(t, err)
	defer conn.Close()
	s.call("GET connections").has(`[{"user":"user"}]`)
}
