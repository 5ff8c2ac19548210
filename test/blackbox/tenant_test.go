package blackbox

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

type object = map[string]any

var apiClient = &http.Client{Timeout: waitLimit, Transport: &http.Transport{DisableKeepAlives: true}}

func request(t *testing.T, as *url.Userinfo, method, path string, body any) (status int, answer string) {
	t.Helper()
	if apiURL == "" {
		t.Skip("USAGI_TEST_HTTP_URL is not set")
	}
	encoded, err := json.Marshal(body)
	must(t, err)
	if body == nil {
		encoded = nil
	}
	r, err := http.NewRequest(method, strings.TrimSuffix(apiURL, "/")+"/api/"+path, bytes.NewReader(encoded))
	must(t, err)
	r.Header.Set("Content-Type", "application/json")
	if as != nil {
		r.URL.User = as
	}
	response, err := apiClient.Do(r)
	must(t, err)
	defer response.Body.Close()
	encoded, err = io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(encoded)
}

func administer(t *testing.T, method, path string, body any) {
	t.Helper()
	if status, answer := request(t, nil, method, path, body); status >= 300 {
		t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
}

// A tenant is a vhost and a user of the same name, who at first may do anything in it.
type tenant struct {
	t              *testing.T
	name, password string
}

func newTenant(t *testing.T) tenant {
	t.Helper()
	n := tenant{t, uniqueName(), rand.Text()}
	administer(t, http.MethodPut, "vhosts/"+n.name, object{})
	administer(t, http.MethodPut, "users/"+n.name, object{"password": n.password, "tags": "management"})
	t.Cleanup(func() {
		request(t, nil, http.MethodDelete, "users/"+n.name, nil)
		request(t, nil, http.MethodDelete, "vhosts/"+n.name, nil)
	})
	n.deny("")
	return n
}

// own puts the tenant's name in place of each @.
func (n tenant) own(text string) string { return strings.ReplaceAll(text, "@", n.name) }

func (n tenant) put(path string, body object) {
	n.t.Helper()
	administer(n.t, http.MethodPut, n.own(path), body)
}

func (n tenant) delete(path string) {
	n.t.Helper()
	administer(n.t, http.MethodDelete, n.own(path), nil)
}

// deny takes away one permission, and gives the others.
func (n tenant) deny(permission string) {
	n.t.Helper()
	granted := object{"configure": ".*", "write": ".*", "read": ".*"}
	if permission != "" {
		granted[permission] = "^$"
	}
	n.put("permissions/@/@", granted)
}

func (n tenant) dial() (*channel, error) {
	n.t.Helper()
	uri := brokerURI(n.t)
	uri.Username, uri.Password, uri.Vhost = n.name, n.password, n.name
	return connectTo(n.t, uri.String())
}

func (n tenant) connect() *channel {
	n.t.Helper()
	ch, err := n.dial()
	must(n.t, err)
	return ch
}

func (n tenant) request(method, path string, body any) (status int, answer string) {
	n.t.Helper()
	return request(n.t, url.UserPassword(n.name, n.password), method, n.own(path), body)
}

// expectError wants an error with this reply text.
func (n tenant) expectError(err error, text string) {
	n.t.Helper()
	refusal, _ := errors.AsType[*amqp.Error](err)
	if refusal == nil {
		n.t.Fatalf("got %v, want %s", err, text)
	}
	checkText(n.t, refusal.Reason, n.own(text))
}
