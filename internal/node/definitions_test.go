package node

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	people = `{"users": [{"name": "ada", "password": "pw", "tags": []}],
		"permissions": [{"user": "ada", "vhost": "v", "configure": ".*", "write": ".*", "read": ".*"}]}`
	places = `{"vhosts": [{"name": "v"}], "queues": [{"vhost": "v", "name": "q", "durable": true}]}`

	load = "password_hashing_module = rabbit_password_hashing_sha256\nload_definitions = $(DIR)/definitions"
)

func (s *site) hasUser(name string) bool {
	_, found := s.core.Catalog().User(name)
	return found
}

func TestDefinitionsAreImportedAsOneAtEveryStart(t *testing.T) {
	s := newSite(t)
	s.put("definitions/notes.txt", "?")
	fails(t, s.try(load), "has no *.json file")
	s.put("definitions/1.json", people)
	fails(t, s.try(load), "/definitions: ")
	s.put("definitions/2.json", "{\n,")
	fails(t, s.try(load), "2.json: ")
	s.put("definitions/2.json", "\ufeff"+places)
	_, err := s.start(load).dial("ada:pw", "v", amqp.Config{})
	must(t, err)
	if s.hasUser("guest") || s.core.Catalog().Queue("v", "q") == nil {
		t.Errorf("the catalog has %+v", s.core.Catalog().Export())
	}
	must(t, s.core.Catalog().DeleteUsers([]string{"ada"}, false))
	if !s.start(load).hasUser("ada") || s.start().hasUser("guest") {
		t.Errorf("after restarts, it has %+v", s.core.Catalog().Export())
	}
}

func TestTheDefaultUserCanBeKeptBesideDefinitions(t *testing.T) {
	for _, skip := range []string{"false", "true"} {
		s := newSite(t)
		s.put("definitions/1.json", people)
		s.put("definitions/2.json", places)
		if !s.start(load, "definitions.keep_default_user = true", "definitions.skip_if_unchanged = "+skip).hasUser("ada") || !s.hasUser("guest") {
			t.Errorf("a user is missing, with skip_if_unchanged = %s", skip)
		}
	}
}

func TestUnchangedDefinitionsCanBeSkipped(t *testing.T) {
	const skip = "definitions.skip_if_unchanged = true"
	s := newSite(t)
	s.put("definitions/1.json", people)
	s.put("definitions/2.json", places)
	must(t, s.start(load, skip).core.Catalog().DeleteUsers([]string{"ada"}, false))
	if s.start(load, skip).hasUser("ada") || s.hasUser("guest") {
		t.Error("a user has come back")
	}
	s.put("definitions/3.json", "{}")
	if !s.start(load, skip).hasUser("ada") {
		t.Error("a change was skipped")
	}
}
