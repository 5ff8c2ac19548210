package blackbox

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// An operation is done on a vhost that has the exchanges x and y, and the queue q bound to x.
type operation struct {
	overAMQP func(*channel) error
	// The same over HTTP.
	method, path string
	body         any
	// needs gives, for each permission without which it is refused, what the refusal names.
	needs map[string]string
}

func errOf[T any](_ T, err error) error { return err }

func tryPublish(c *channel, exchange, key string, headers amqp.Table) error {
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, withHeaders("", headers))
	if err != nil || confirm.Wait() {
		return err
	}
	return receive(c.t, "channel.close", c.closed)
}

func publishing(key string) object {
	return object{"routing_key": key, "properties": object{}, "payload": "", "payload_encoding": "string"}
}

var operations = map[string]operation{
	"declare an exchange": {
		func(c *channel) error { return c.ExchangeDeclare("new", "direct", true, false, false, false, nil) },
		"PUT", "exchanges/@/new", object{"type": "direct"}, map[string]string{"configure": "exchange 'new'"},
	},
	"declare one with an alternate": {
		func(c *channel) error {
			return c.ExchangeDeclare("new", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "y"})
		},
		"PUT", "exchanges/@/new", object{"type": "direct", "arguments": object{"alternate-exchange": "y"}},
		map[string]string{"configure": "exchange 'new'", "read": "exchange 'new'", "write": "exchange 'y'"},
	},
	"look for an exchange": {
		func(c *channel) error { return c.ExchangeDeclarePassive("x", "", false, false, false, false, nil) }, "GET", "exchanges/@/x", nil, nil,
	},
	"delete an exchange": {
		func(c *channel) error { return c.ExchangeDelete("y", false, false) },
		"DELETE", "exchanges/@/y", nil, map[string]string{"configure": "exchange 'y'"},
	},
	"declare a queue": {
		func(c *channel) error { return errOf(c.QueueDeclare("new", true, false, false, false, nil)) },
		"PUT", "queues/@/new", object{"durable": true}, map[string]string{"configure": "queue 'new'"},
	},
	"declare one that dead-letters": {
		func(c *channel) error {
			return errOf(c.QueueDeclare("new", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "y"}))
		},
		"PUT", "queues/@/new", object{"durable": true, "arguments": object{"x-dead-letter-exchange": "y"}},
		map[string]string{"configure": "queue 'new'", "read": "queue 'new'", "write": "exchange 'y'"},
	},
	"look for a queue": {
		func(c *channel) error { return errOf(c.QueueDeclarePassive("q", false, false, false, false, nil)) }, "GET", "queues/@/q", nil, nil,
	},
	"delete a queue": {
		func(c *channel) error { return errOf(c.QueueDelete("q", false, false, false)) },
		"DELETE", "queues/@/q", nil, map[string]string{"configure": "queue 'q'"},
	},
	"bind a queue": {
		func(c *channel) error { return c.QueueBind("q", "k", "y", false, nil) },
		"POST", "bindings/@/e/y/q/q", object{"routing_key": "k"}, map[string]string{"write": "queue 'q'", "read": "exchange 'y'"},
	},
	"unbind a queue": {
		func(c *channel) error { return c.QueueUnbind("q", "k", "x", nil) },
		"DELETE", "bindings/@/e/x/q/q/k", nil, map[string]string{"write": "queue 'q'", "read": "exchange 'x'"},
	},
	"bind an exchange": {
		func(c *channel) error { return c.ExchangeBind("y", "other", "x", false, nil) },
		"POST", "bindings/@/e/x/e/y", object{"routing_key": "other"}, map[string]string{"write": "exchange 'y'", "read": "exchange 'x'"},
	},
	"unbind an exchange": {
		func(c *channel) error { return c.ExchangeUnbind("y", "k", "x", false, nil) },
		"DELETE", "bindings/@/e/x/e/y/k", nil, map[string]string{"write": "exchange 'y'", "read": "exchange 'x'"},
	},
	"publish": {
		func(c *channel) error { return tryPublish(c, "x", "k", nil) },
		"POST", "exchanges/@/x/publish", publishing("k"), map[string]string{"write": "exchange 'x'"},
	},
	"publish to the default exchange": {
		func(c *channel) error { return tryPublish(c, "", "q", nil) },
		"POST", "exchanges/@/amq.default/publish", publishing("q"), map[string]string{"write": "exchange 'amq.default'"},
	},
	"get": {
		func(c *channel) error { _, _, err := c.Get("q", true); return err },
		"POST", "queues/@/q/get", object{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}, map[string]string{"read": "queue 'q'"},
	},
	"consume": {
		func(c *channel) error { return errOf(c.Consume("q", "", true, false, false, false, nil)) },
		"", "", nil, map[string]string{"read": "queue 'q'"},
	},
	"purge": {
		func(c *channel) error { return errOf(c.QueuePurge("q", false)) },
		"DELETE", "queues/@/q/contents", nil, map[string]string{"read": "queue 'q'"},
	},
}

func (c *channel) furnish() {
	c.t.Helper()
	must(c.t, c.ExchangeDeclare("x", "direct", true, false, false, false, nil))
	must(c.t, c.ExchangeDeclare("y", "direct", true, false, false, false, nil))
	c.declare("q", durable)
	must(c.t, errors.Join(c.QueueBind("q", "k", "x", false, nil), c.ExchangeBind("y", "k", "x", false, nil)))
	must(c.t, errors.Join(errOf(c.QueueDelete("new", false, false, false)), c.ExchangeDelete("new", false, false)))
}

func TestEveryPermissionAgainstEveryOperationOverBothProtocols(t *testing.T) {
	each(t, map[string]string{"configure": "configure", "write": "write", "read": "read"}, func(t *testing.T, lacking string) {
		n := newTenant(t)
		owner := brokerURI(t)
		n.put("permissions/@/"+owner.Username, object{"configure": ".*", "write": ".*", "read": ".*"})
		owner.Vhost = n.name
		admin, err := connectTo(t, owner.String())
		must(t, err)
		ch := n.connect()
		n.deny(lacking) // of a connection that is open already

		for name, o := range operations {
			t.Log(name)
			refusal := lacking + " access to " + o.needs[lacking] + " in vhost '@' refused for user '@'"
			admin.furnish()
			attempt := ch.sibling()
			if err := o.overAMQP(attempt); o.needs[lacking] == "" {
				must(t, errors.Join(err, attempt.Close()))
			} else {
				n.expectError(err, "ACCESS_REFUSED - "+refusal)
			}
			if o.path == "" {
				continue
			}
			admin.furnish()
			status, answer := n.request(o.method, o.path, o.body)
			right := status < 300
			if o.needs[lacking] != "" {
				right = status == http.StatusUnauthorized || status == http.StatusBadRequest && strings.Contains(answer, n.own(refusal))
			}
			if !right {
				t.Errorf("to %s over HTTP: %d %s", name, status, answer)
			}
		}
	})
}

func TestTopicPermissions(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ch := n.connect()
	ch.declare("q", durable)
	must(t, tryPublish(ch, "amq.topic", "other", nil))
	n.put("topic-permissions/@/@", object{"exchange": "amq.topic", "write": `^{username}\.`, "read": "^news"})

	mine, refused := n.own("@.k"), " access to topic 'other' in exchange 'amq.topic' in vhost '@' refused for user '@'"
	must(t, tryPublish(ch, "amq.topic", mine, nil))
	must(t, ch.QueueBind("q", "news.#", "amq.topic", false, nil))
	must(t, tryPublish(ch, "amq.direct", "other", nil))
	n.expectError(tryPublish(ch.sibling(), "amq.topic", "other", nil), "ACCESS_REFUSED - write"+refused)
	for _, copies := range []string{"CC", "BCC"} {
		n.expectError(tryPublish(ch.sibling(), "amq.topic", mine, amqp.Table{copies: []any{"other"}}), "ACCESS_REFUSED - write"+refused)
	}
	n.expectError(ch.sibling().QueueBind("q", "other", "amq.topic", false, nil), "ACCESS_REFUSED - read"+refused)
	n.expectError(ch.sibling().ExchangeBind("amq.fanout", "other", "amq.topic", false, nil), "ACCESS_REFUSED - read"+refused)
	if status, answer := n.request("POST", "exchanges/@/amq.topic/publish", publishing("other")); !strings.Contains(answer, n.own(refused)) {
		t.Errorf("over HTTP: %d %s", status, answer)
	}

	n.delete("topic-permissions/@/@")
	must(t, tryPublish(ch.sibling(), "amq.topic", "other", nil))
}

func TestAChangeBitesOnChannelsThatAreAtWork(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ lets a consumer go on")
	n := newTenant(t)
	publisher, reader := n.connect(), n.connect()
	publisher.declare("q", durable)
	publisher.put("q", "held")
	reader.consume("q", nil).expect("held")

	n.deny("read")
	reader.expectRefusal(amqpwire.AccessRefused, n.own("read access to queue 'q' in vhost '@' refused for user '@'"))
	publisher.put("q", "later")
	n.deny("write")
	n.expectError(tryPublish(publisher, "", "q", nil), "ACCESS_REFUSED - write access to exchange 'amq.default'*")
	reader.sibling().expectQueue("q", "held' later")
}

func TestDeletingAUserOrAVhostClosesItsConnections(t *testing.T) {
	each(t, map[string]string{"user": "user", "vhost": "vhost"}, func(t *testing.T, noun string) {
		n, bystander := newTenant(t), connect(t)
		closed := n.connect().conn.NotifyClose(make(chan *amqp.Error, 1))
		n.delete(noun + "s/@")
		n.expectError(receive(t, "connection.close", closed), "CONNECTION_FORCED - "+noun+" '@' is deleted")
		if _, err := n.dial(); err == nil {
			t.Error("it can connect again")
		}
		bystander.sync()
	})
}

func TestConnectionLimits(t *testing.T) {
	each(t, map[string]string{"user": "user", "vhost": "vhost"}, func(t *testing.T, noun string) {
		n := newTenant(t)
		n.put(noun+"-limits/@/max-connections", object{"value": 1})
		first := n.connect()
		eventually(t, "a second connection is refused", func() bool { return errOf(n.dial()) != nil }, true)
		must(t, first.conn.Close())
		eventually(t, "room for another", func() error { return errOf(n.dial()) }, nil)
		n.delete(noun + "-limits/@/max-connections")
		n.connect()
	})
}

func TestQueueAndChannelLimits(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.put("vhost-limits/@/max-queues", object{"value": 1})
	ch := n.connect()
	ch.declare("a", durable)
	ch.declare("a", durable)
	n.expectError(errOf(ch.sibling().QueueDeclare("b", true, false, false, false, nil)),
		"PRECONDITION_FAILED - cannot declare queue 'b': queue limit in vhost '@' (1) is reached")

	n.put("user-limits/@/max-channels", object{"value": 1})
	closed := ch.conn.NotifyClose(make(chan *amqp.Error, 1))
	eventually(t, "a second channel is refused", func() bool { return errOf(ch.conn.Channel()) != nil }, true)
	n.expectError(receive(t, "connection.close", closed), "NOT_ALLOWED - number of channels opened for user *")
}

func TestNoSecretIsLogged(t *testing.T) {
	t.Parallel()
	onlyInProcess(t)
	n := newTenant(t)
	secret, hash := n.password, base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	must(t, n.connect().conn.UpdateSecret(secret, "rotation"))
	request(t, nil, http.MethodPut, n.own("users/@"), object{"password_hash": hash, "tags": ""})
	request(t, nil, http.MethodPost, "definitions", object{"users": []object{{"name": 1, "password": secret}}})
	n.password += "-mistyped"
	if _, err := n.dial(); err == nil {
		t.Fatal("a wrong password was accepted")
	}
	expectLogged(t, n.name, "ACCESS_REFUSED - wrong password")
	expectLogged(t, n.name, "user.authentication.failure")
	n.request(http.MethodGet, "whoami", nil)
	for _, line := range brokerLog.all() {
		if strings.Contains(line, secret) || strings.Contains(line, hash) {
			t.Error(line)
		}
	}
}
