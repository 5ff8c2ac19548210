package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/console"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
)

func TestALoginLeadsToThePageThatWasAskedFor(t *testing.T) {
	s := start(t)
	form := s.stranger().get("queues?filter=a%26b").is(200).says("Log in").omits("1.2.3")
	form.submit("username", "guest", "password", "wrong").is(403).says("The name or the password is wrong")
	form.submit("username", "nobody", "password", "guest").is(403).says("The name or the password is wrong")
	form.submit("username", "guest", "password", strings.Repeat("x", 70_000)).is(413).says("64 KiB")
	form.submit("username", "guest", "password", "guest").isAt("queues?filter=a%26b")

	s.addUser("app", "", ".*")
	form.submit("username", "app", "password", "app").is(403).says("none of the tags")
}

func TestALoginLeadsNowhereElse(t *testing.T) {
	s := start(t)
	for _, next := range []string{"//127.0.0.1:1", "http://127.0.0.1:1/", `/\127.0.0.1:1`, "javascript:alert(1)", "../x", "api/overview", "logout", "queues\r\nX: y"} {
		s.stranger().get("login?next="+url.QueryEscape(next)).submit("username", "guest", "password", "guest").isAt("")
	}
}

func TestWhatEndsASession(t *testing.T) {
	s := start(t)
	for name, change := range map[string]string{
		"password": `PUT users/password {"password":"another","tags":"management"}`,
		"tags":     `PATCH usagi/users/tags {"tags":""}`,
		"deletion": `DELETE users/deletion`,
	} {
		s.addUser(name, "management", ".*")
		v := s.logIn(name)
		s.api(change)
		v.get("").isAt("login")
		s.addUser(name, "management", ".*")
		v.get("").isAt("login")
	}

	v := s.logIn("guest")
	base, _ := url.Parse(s.base)
	thief := s.stranger().with("Cookie", v.client.Jar.Cookies(base)[0].String())
	v.get("logout").isAt("")
	thief.get("").isAt("")
	v.send("POST", "logout", v.get("").fields().Encode()).isAt("login")
	thief.get("").isAt("login")
}

func TestAFormOutlastsItsSession(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	form := v.get("edit-user")
	v.send("POST", "logout", form.fields().Encode())
	login := form.submit("name", "ada", "password", "secret", "repeated", "secret", "monitoring", "on").is(403).says("logged out")
	if strings.Contains(login.html, "secret") {
		t.Error("the password is sent back")
	}
	again := login.submit("username", "guest", "password", "wrong").submit("username", "guest", "password", "guest").isAt("edit-user").says("earlier login")
	s.lacks("users/ada")
	again.submit("password", "ada", "repeated", "ada").submit().says("Saved")
	s.holds("users/ada", "monitoring")

	form.submit("name", "bob", "password", "bob", "repeated", "bob").is(403).submit("password", "bob", "repeated", "bob").says("Saved the user “bob”")
}

func TestASessionIsNoLoginToTheAPI(t *testing.T) {
	v := start(t).logIn("guest")
	for _, path := range []string{"api/overview", "metrics", "%61pi/overview", "/api/overview"} {
		v.get(path).is(401)
	}
	v.get("api/nothing").is(404).says("Object Not Found")
	v.get("nothing").is(404).says("no such page")
	v.send("DELETE", "queues", "").is(405)
	v.stranger().with("Authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=").get("").isAt("login")

	port, _ := v.node.Addr(config.Metrics)
	v.base = "http://" + port.String() + "/"
	v.get("login").is(404)
}

func TestTwoNodesOnOneHostKeepTheirSessions(t *testing.T) {
	first := start(t).logIn("guest")
	second := first
	second.site = start(t)
	second.get("login").submit("username", "guest", "password", "guest").isAt("")
	first.get("").isAt("")
}

// The requests are handed to the console, since a test sends nothing from another machine.
func TestTheCookieAndTheLoopbackRule(t *testing.T) {
	api := httpapi.NewServer(start(t).node.Broker(), httpapi.Options{Logger: quiet})
	defer api.Close()
	pages := console.New(console.Options{LogIn: api.LogIn, Logger: quiet, PathPrefix: "/mq", SessionTimeout: time.Minute})
	from := func(peer, method, path, cookie string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(method, "https://localhost:15671"+path, strings.NewReader("username=guest&password=guest")), httptest.NewRecorder()
		r.RemoteAddr, r.Header = peer, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Cookie": {cookie}}
		pages.ServeHTTP(w, r)
		return w
	}
	const near, far = "[::1]:5000", "192.0.2.1:5000"
	if w := from(far, "POST", "/login", ""); w.Code != 403 {
		t.Errorf("guest's login from afar gives %d", w.Code)
	}
	cookie, attributes, _ := strings.Cut(from(near, "POST", "/login", "").Header().Get("Set-Cookie"), "; ")
	if !strings.HasPrefix(cookie, "usagi_15671=") || attributes != "Path=/mq/; Max-Age=60; HttpOnly; Secure; SameSite=Lax" {
		t.Errorf("the cookie is %s; %s", cookie, attributes)
	}
	if here, there := from(near, "GET", "/", cookie).Code, from(far, "GET", "/", cookie).Code; here != 200 || there != 303 {
		t.Errorf("guest's session gives %d from here and %d from afar", here, there)
	}
}

func TestAnotherSiteCanChangeNothing(t *testing.T) {
	s := start(t, func(h *config.HTTP) { h.CORSOrigins = []string{"http://localhost:1"} })
	s.api("PUT queues/%2F/q {}")
	s.publish("q", "precious")
	v := s.logIn("guest")
	form := v.get("delete-queue?name=q")
	form.submit("token", "").is(403)
	form.submit("token", s.logIn("guest").get("").fields().Get("token")).is(403)
	for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:1"} {
		v.with(name, value).get("delete-queue?name=q").submit().is(403).says("another site")
		s.stranger().with(name, value).get("login").submit("username", "guest", "password", "guest").is(403).says("another site")
	}
	v.get("transfer?name=q&do=delete&all=true").submit("token", "").says("would be deleted")
	v.send("POST", "logout", "").isAt("")
	s.holds("queues/%2F/q", `"messages":1`)
	form.submit().is(200)
	s.lacks("queues/%2F/q")
}

func TestAPrefixAndConfiguredHeaders(t *testing.T) {
	s := start(t, func(h *config.HTTP) {
		h.PathPrefix, h.Headers = "/mq", http.Header{"Content-Security-Policy": {"default-src *"}, "X-Frame-Options": {"DENY"}}
	})
	v := s.logIn("guest")
	p := v.get("queues").is(200)
	policies := p.Header.Values("Content-Security-Policy")
	if len(policies) != 2 || !strings.HasPrefix(policies[0], "default-src 'none';") || strings.Contains(policies[0], "unsafe") || policies[1] != "default-src *" {
		t.Errorf("the policies are %q", policies)
	}
	if p.Header.Get("X-Frame-Options") != "DENY" || p.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("the headers are %v", p.Header)
	}
	assets := regexp.MustCompile(`"(assets/[^"]*)"`).FindAllStringSubmatch(p.html, -1)
	if len(assets) == 0 {
		t.Error("the page has no styles")
	}
	for _, asset := range assets {
		s.stranger().get(asset[1]).is(200)
	}
	v.get("assets/0/theme.css").is(404)

	v.base = strings.TrimSuffix(s.base, "mq/")
	v.get("mq").is(200).isAt("mq/")
	v.get("queues").is(404).says("Object Not Found")
}

func TestTagsAndPermissionsApplyAsInTheAPI(t *testing.T) {
	s := start(t)
	s.api("PUT vhosts/secret {}", `PUT queues/secret/hidden {"arguments":{"x-dead-letter-exchange":"nowhere"}}`, "PUT queues/%2F/theirs {}", "PUT queues/%2F/mine {}")
	s.publish("theirs", "private")
	s.publish("mine", "own")
	s.addUser("ada", "management", "^mine$")
	s.logIn("guest").get("").says("hidden", "Users", "Free disk")

	v := s.logIn("ada")
	for _, address := range []string{"", "queues", "doctor", "drops", "map"} {
		v.get(address).is(200).omits("secret", "hidden", "Vhosts Users", "Free disk")
	}
	for _, address := range []string{"users", "user?name=guest", "queues?vhost=secret", "queue?vhost=secret&name=hidden", "explain?vhost=secret", "messages?name=theirs"} {
		v.get(address).is(403).omits("private")
	}
	v.get("messages?name=mine").is(200).says("own")
	v.get("purge-queue?name=theirs").submit().is(403).says("theirs")
	v.get("transfer?name=mine&do=move&all=true&to=theirs").is(403)
	v.get("edit-vhost").is(403).says("needs the tag administrator")
	v.get("policy").is(403).says("needs the tag policymaker")
	if n := s.length("theirs"); n != 1 {
		t.Errorf("theirs has %d messages", n)
	}

	s.api(`PATCH usagi/users/ada {"tags":"administrator"}`)
	v.get("users").is(200)
}
