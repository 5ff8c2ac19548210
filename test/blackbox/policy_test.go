package blackbox

import (
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// eachLive runs a test on a queue named q, of every kind, in a vhost that also has the queue dead.
func eachLive(t *testing.T, test func(*testing.T, tenant, *channel)) {
	each(t, allKinds, func(t *testing.T, k kind) {
		n := newTenant(t)
		ch := n.connect()
		ch.declare("q", k)
		ch.declare("dead", durable)
		test(t, n, ch)
	})
}

// govern gives q a policy with these keys, which dead-letters to dead.
func (n tenant) govern(definition object) {
	n.t.Helper()
	definition["dead-letter-exchange"], definition["dead-letter-routing-key"] = "", "dead"
	n.put("policies/@/p", object{"pattern": "^q$", "apply-to": "queues", "definition": definition})
}

func TestAPolicyTrimsAQueueThatIsTooLongAlready(t *testing.T) {
	eachLive(t, func(_ *testing.T, n tenant, ch *channel) {
		ch.put("q", "a b c d")
		n.govern(object{"max-length": 3})
		ch.expectQueue("dead", "a")
		n.put("operator-policies/@/cap", object{"pattern": "^q$", "definition": object{"max-length": 1}})
		ch.expectQueue("dead", "b c")
		n.delete("operator-policies/@/cap")
		n.delete("policies/@/p")
		ch.put("q", "e f g")
		ch.expectQueue("q", "d e f g")
	})
}

func TestAPolicysTimeToLiveSparesTheMessagesThatWait(t *testing.T) {
	eachLive(t, func(_ *testing.T, n tenant, ch *channel) {
		ch.put("q", "none")
		n.govern(object{"message-ttl": 3_600_000})
		ch.put("q", "long")
		n.govern(object{"message-ttl": 0})
		ch.put("q", "short")
		ch.consume("q", nil).expect("none long")
		ch.expectQueue("dead", "short")
	})
}

func TestAPolicyExpiresAnIdleQueue(t *testing.T) {
	eachLive(t, func(t *testing.T, n tenant, _ *channel) {
		n.govern(object{"expires": 1})
		eventually(t, "the queue's status", func() int { status, _ := n.request(http.MethodGet, "queues/@/q", nil); return status }, http.StatusNotFound)
	})
}

func TestAPolicyReachesMessagesThatAConsumerHolds(t *testing.T) {
	eachLive(t, func(t *testing.T, n tenant, ch *channel) {
		if !isUsagi(ch) {
			t.Skip("RabbitMQ has no delayed retry, and a delivery limit on quorum queues only")
		}
		ch.put("q", "m")
		c := ch.consume("q", nil)
		held := c.expect("m")
		n.govern(object{"delivery-limit": 1, "delayed-retry-min": 30})
		earliest := thisMillisecond().Add(30 * time.Millisecond)
		must(t, held.Reject(true))
		again := c.expect("m'")
		notBefore(t, "the retry", earliest)
		must(t, again.Reject(true))
		ch.expectQueue("dead", "m")
	})
}

func TestAPolicyTurnsDeduplicationOnAndOff(t *testing.T) {
	eachLive(t, func(t *testing.T, n tenant, ch *channel) {
		if !isUsagi(ch) {
			t.Skip(needsPlugin)
		}
		n.govern(object{"message-deduplication": true})
		ch.send("q", identified("first", "a"), identified("again", "a"))
		n.delete("policies/@/p")
		ch.send("q", identified("off", "a"))
		ch.expectQueue("q", "first off")
	})
}

func TestAPolicyMakesAFullQueueRefuse(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ch := n.connect()
	ch.declare("q", durable)
	ch.put("q", "a")
	n.govern(object{"max-length": 1, "overflow": "reject-publish"})
	ch.expectNack("", "q", persistent("b"))
	ch.expectQueue("q", "a")
}

func TestAPolicyGivesAnExchangeAnAlternate(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ch := n.connect()
	ch.declare("q", durable)
	must(t, ch.QueueBind("q", "", "amq.fanout", false, nil))
	ch.publish("amq.direct", "k", amqp.Publishing{Body: []byte("before")})
	n.put("policies/@/p", object{"pattern": "direct", "apply-to": "exchanges", "definition": object{"alternate-exchange": "amq.fanout"}})
	ch.publish("amq.direct", "k", amqp.Publishing{Body: []byte("during")})
	n.delete("policies/@/p")
	ch.publish("amq.direct", "k", amqp.Publishing{Body: []byte("after")})
	equal(t, "returned", ch.returned(), "before after")
	ch.expectQueue("q", "during")
}
