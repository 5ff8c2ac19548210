package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// directory is a whole login backend. It knows the user app, whom the catalog does not.
type directory struct{}

func (directory) Authenticate(_ context.Context, c auth.Credentials) (catalog.Principal, error) {
	if c.User != "app" || c.Password != "secret" {
		return catalog.Principal{}, errors.New("not in the directory")
	}
	return catalog.Principal{
		Kind: catalog.KindExternal, Name: "app", Tags: []string{"policymaker"}, Expires: time.Now().Add(time.Hour),
		Permissions: map[string]catalog.Permissions{"/": {Configure: "^app", Write: "^app|^amq.default$", Read: "^app"}},
	}, nil
}

func TestAUserOfAnotherBackendWorksByEveryProtocol(t *testing.T) {
	s := newSite(t)
	s.backends = []auth.Backend{directory{}}
	s.start("kafka.listeners.tcp.1 = " + anyPort)

	_, err := s.dial("app:wrong", "", amqp.Config{})
	fails(t, err, "403")
	s.awaitLog("user 'app' not found; not in the directory")
	conn, err := s.dial("app:secret", "", amqp.Config{})
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("app.jobs", true, false, false, false, nil)
	must(t, err)
	must(t, ch.Publish("", "app.jobs", false, false, amqp.Publishing{UserId: "app", Body: []byte("by AMQP")}))
	_, err = ch.QueueDeclare("other", true, false, false, false, nil)
	fails(t, err, "configure access to queue 'other' in vhost '/' refused for user 'app'")

	producer := s.kafka(nil)
	_, err = kadm.NewClient(producer).CreateTopic(t.Context(), 1, 1, nil, "app.events")
	must(t, err)
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "app.events"}).FirstErr())
	_, err = kadm.NewClient(producer).CreateTopic(t.Context(), 1, 1, nil, "other")
	fails(t, err, kerr.TopicAuthorizationFailed.Message)

	for path, want := range map[string]string{
		"whoami":                             `"is_internal_user":false`,
		"usagi/queues/%2F/app.jobs/messages": "by AMQP",
		"usagi/permitted/%2F?name=app.jobs":  `"read":true`,
		"usagi/permitted/%2F?name=other":     `"read":false`,
		"users":                              "Not administrator user",
	} {
		eventually(t, path+" has "+want, func() bool {
			_, body, err := s.get(config.API, nil, "app:secret@", "/api/"+path)
			return err == nil && strings.Contains(body, want)
		})
	}

	shovel := `{"value":{"src-uri":"amqp://","src-queue":"app.jobs","dest-uri":"amqp://","dest-queue":"app.done"}}`
	request, err := http.NewRequest(http.MethodPut, "http://app:secret@"+s.address(config.API, false)+"/api/parameters/shovel/%2F/s", strings.NewReader(shovel))
	must(t, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(t, err)
	if !strings.Contains(string(body), "only an internal user may define a shovel") {
		t.Errorf("a shovel gets %s %s", reply.Status, body)
	}
}
