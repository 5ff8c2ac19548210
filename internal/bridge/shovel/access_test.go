package shovel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func TestAShovelHasItsDefinersRights(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.addUser("maker", "policymaker", "^(in|out|amq.default)$")
	s.addUser("watcher", "monitoring", ".*")
	s.addUser("member", "management", ".*")
	s.do("PUT api/vhosts/other")
	s.refuses("watcher", shovel(`"dest-queue":"out"`), 401, "")
	s.refuses("member", "GET api/shovels", 401, "")
	s.refuses("maker", shovel(`"dest-uri":["amqp://","amqp://guest:guest@/other"]`), 400, "dest-uri is refused: user 'maker' may not connect to vhost 'other'")
	s.refuses("maker", shovel(`"dest-uri":"amqps://u:p@%s?certfile=/key.pem"`, s.amqp), 400, "dest-uri is refused: only an administrator")

	secret := shovel(`"src-uri":"amqp://guest:guest@","src-queue":"secret","dest-queue":"out"`)
	s.do(secret)
	s.as("maker", restart)
	s.shows(running, `"defined_by":"guest"`)
	s.as("maker", secret)
	s.shows("read access to queue 'secret' in vhost '/' refused for user 'maker'")
	if text := s.as("member", "GET api/usagi/doctor"); strings.Contains(text, "Shovel '") {
		t.Errorf("a mere member is told %s", text)
	}

	s.as("maker", shovel(`"dest-queue":"out"`))
	s.shows(running)
	s.addUser("maker", "management", ".*")
	s.shows(`"state":"terminated"`, "no longer a policymaker")
	s.addUser("maker", "policymaker", ".*")
	s.shows(running)
	s.do("DELETE api/users/maker")
	s.addUser("maker", "administrator", ".*")
	s.restart()
	s.do(restart)
	s.shows(`"state":"terminated"`, "user 'maker', who defined it, has been deleted")
	s.do("POST api/definitions " + s.do("GET api/definitions"))
	s.shows(running, `"defined_by":"guest"`)
}

func TestAShovelIsNoWayRoundTheLoopbackRule(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.addUser("maker", "policymaker", ".*")
	port := s.amqp[strings.LastIndex(s.amqp, ":"):]
	for _, uri := range []string{s.uri(), "amqp://" + s.amqp, "amqp://LocalHost" + port, "amqp://[::ffff:127.0.0.1]" + port} {
		s.refuses("maker", shovel(`"src-uri":%q`, uri), 400, "src-uri is refused: user 'guest' can only connect via localhost")
	}
	s.as("maker", shovel(`"src-uri":"amqp://maker:maker@%s","dest-queue":"out"`, s.amqp))
	s.shows(running)

	// Where a name leads is known only as the shovel connects, so that is checked too.
	s.do(shovel(`"src-uri":%q,"dest-queue":"out"`, s.uri()))
	s.shows(running, `"defined_by":"guest"`)
	d := s.Broker().Catalog().Export()
	d.DefinedBy(catalog.InternalUser("maker"), false)
	must(t, s.Broker().Catalog().Define(d))
	s.shows(`"state":"terminated"`, "user 'guest' can only connect via localhost")
}

func TestPasswordsAreOnlyForThoseWhoMayExportOrGaveThem(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.addUser("maker", "policymaker", ".*")
	s.addUser("other", "policymaker", ".*")
	s.as("maker", shovel(`"dest-uri":"amqp://nobody:hunter2@%s?password=hunter2"`, s.amqp))
	s.shows(`"state":"terminated"`, "Login was refused")
	texts := []string{s.logged(), s.as("other", "GET api/parameters"), s.as("other", "GET api/parameters/shovel/%2F/s")}
	for _, path := range []string{"api/shovels", "api/shovels/vhost/%2F/s", "api/usagi/doctor", "metrics"} {
		texts = append(texts, s.do("GET "+path))
	}
	for _, text := range texts {
		if strings.Contains(text, "hunter2") || !strings.Contains(text, s.amqp) && !strings.Contains(text, `usagi_shovel_up{shovel="s",vhost="/"} 0`) {
			t.Errorf("got %s", text)
		}
	}
	s.refuses("maker", "GET api/parameters", 200, "nobody:hunter2@")
	s.refuses("guest", "GET api/definitions", 200, "nobody:hunter2@")
}

func TestAShovelFromTheBootFileIsTheOwners(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.settings.Definitions = filepath.Join(t.TempDir(), "definitions.json")
	must(t, os.WriteFile(s.settings.Definitions, []byte(`{"vhosts":[{"name":"v"}],"parameters":[
		{"component":"shovel","vhost":"v","name":"s","value":{"src-uri":"amqp:///v","src-queue":"in","dest-uri":"amqp://","dest-queue":"out"}}]}`), 0o600))
	s.restart()
	s.shows(running)
	s.addUser("maker", "policymaker", ".*")
	if text := s.as("maker", "GET api/shovels"); text != "[]" {
		t.Errorf("one with no part in the vhost sees %s", text)
	}
	s.refuses("maker", "DELETE api/shovels/vhost/v/s", 401, "")
	s.do("DELETE api/vhosts/v")
	eventually(t, "it has hung up", func() bool { return s.do("GET api/connections") == "[]" })
}
