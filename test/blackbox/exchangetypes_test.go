package blackbox

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const recentHistory = "x-recent-history"

func TestARandomExchangeFollowsOneBinding(t *testing.T) {
	for _, kind := range []string{"x-random", "x-local-random"} {
		c := connect(t)
		exchange := c.exchange(kind, nil)
		queues := []string{c.bound(exchange, "", nil), c.bound(exchange, "", nil), c.bound(exchange, "", nil)}
		homes := c.spread(600, func(c *channel, subject int) { c.publish(exchange, "same", persistent(strconv.Itoa(subject))) }, queues...)
		for _, queue := range queues {
			if n := shares(homes)[queue]; n < 100 { // nine standard deviations below the mean
				t.Errorf("%s gave a queue %d of 600", kind, n)
			}
		}
	}
}

func TestALocalRandomExchangeTakesOnlyClassicQueuesWithNoKey(t *testing.T) {
	c := connect(t)
	exchange, classic, replicated := c.exchange("x-local-random", nil), c.queue(durable, ""), c.queue(durable.with("x-queue-type", "quorum"), "")
	for text, bind := range map[string]func(*channel) error{
		"Non empty binding 'key' key not permitted":                       func(c *channel) error { return c.QueueBind(classic, "key", exchange, false, nil) },
		"Queue type rabbit_quorum_queue not valid for this exchange type": func(c *channel) error { return c.QueueBind(replicated, "", exchange, false, nil) },
		"Destination not found*":                                          func(c *channel) error { return c.ExchangeBind("amq.fanout", "", exchange, false, nil) },
	} {
		other := c.sibling()
		_ = bind(other)
		other.expectRefusal(amqpwire.PreconditionFailed, text)
	}
}

func TestAModulusHashSendsKeysWhereRabbitMQsDoes(t *testing.T) {
	c := connect(t)
	exchange, queues := c.exchange("x-modulus-hash", nil), []string{c.queue(durable, ""), c.queue(durable, ""), c.queue(durable, ""), c.queue(durable, "")}
	slices.Sort(queues)
	order := []int{0, 1, 2, 3}
	if isUsagi(c) { // RabbitMQ 4.2 numbers them as they are bound
		order = []int{2, 0, 3, 1}
	}
	for _, i := range order {
		must(t, c.QueueBind(queues[i], "ignored", exchange, false, nil))
	}
	for key := range strings.FieldsSeq("a b hello order-1 0123456789ab 0123456789abcdefghijklmnopq") {
		c.publish(exchange, key, persistent(key))
	}
	for i, want := range []string{"0123456789ab", "hello order-1", "a b", "0123456789abcdefghijklmnopq"} {
		c.expectQueue(queues[i], want)
	}
}

func TestANewBindingGetsTheRecentHistory(t *testing.T) {
	c := connect(t)
	exchange := c.exchange(recentHistory, amqp.Table{"x-recent-history-length": int32(3)})
	for body := range strings.FieldsSeq("a b c") {
		c.publish(exchange, "key-"+body, amqp.Publishing{Body: []byte(body)})
	}
	c.publish(exchange, "", withHeaders("unkept", amqp.Table{"x-recent-history-no-store": true}))
	must(t, c.Publish(exchange, "key-d", true, false, withHeaders("d", amqp.Table{"x-recent-history-no-store": false})))
	c.sync()
	if c.returned() == "" {
		t.Error("a mandatory message that was only kept did not come back")
	}

	queue := c.bound(exchange, "one", nil)
	first := c.get(queue)
	equal(t, "the route", first.Exchange+" "+first.RoutingKey, exchange+" key-b")
	must(t, first.Ack(false))
	c.publish(exchange, "key-e", persistent("e"))
	must(t, c.QueueBind(queue, "one", exchange, false, nil))
	c.expectQueue(queue, "c d e")
	must(t, c.QueueBind(queue, "another", exchange, false, nil))
	c.expectQueue(queue, "c d e")

	onlyUsagi(t, "closes the connection if a message of the history is unroutable at an exchange")
	direct := c.exchange("direct", nil)
	behind := c.bound(direct, "key-d", nil)
	must(t, c.ExchangeBind(direct, "", exchange, false, nil))
	c.expectQueue(behind, "d")
}

func TestAHistoryHasTwentyMessagesAndGoesWithItsExchange(t *testing.T) {
	c := connect(t)
	exchange := c.exchange(recentHistory, nil)
	c.bound(exchange, "", nil)
	for i := range 25 {
		c.publish(exchange, "", amqp.Publishing{Body: append([]byte(strconv.Itoa(i)+" "), make([]byte, 200_000)...)})
	}
	queue := c.bound(exchange, "", nil)
	c.expectReady(queue, 20)
	for i := 5; i < 25; i++ {
		number, _, _ := strings.Cut(string(c.get(queue).Body), " ")
		equal(t, "a message", number, strconv.Itoa(i))
	}
	must(t, c.ExchangeDelete(exchange, false, false))
	must(t, c.ExchangeDeclare(exchange, recentHistory, true, false, false, false, nil))
	c.expectQueue(c.bound(exchange, "", nil), "")
}

func TestAHistoryKeepsDeadLettersAndOutlastsExpirations(t *testing.T) {
	c := connect(t)
	exchange := c.exchange(recentHistory, nil)
	live := c.bound(exchange, "", nil)
	c.queue(durable.with("x-message-ttl", int32(0)).with("x-dead-letter-exchange", exchange), "dead")
	c.expectReady(live, 1)
	c.publish(exchange, "", amqp.Publishing{Body: []byte("brief"), Expiration: "1"})
	time.Sleep(20 * time.Millisecond)

	expired := c.queue(durable, "")
	late := c.queue(durable.with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", expired), "")
	must(t, c.QueueBind(late, "", exchange, false, nil))
	equal(t, "the first", string(c.get(late).Body), "dead")
	c.expectReady(expired, 1)
}

func TestAHistorysLengthIsAPositiveInteger(t *testing.T) {
	for shown, length := range map[string]any{"0": int32(0), "-1": int32(-1), `<<"5">>`: "5", "true": true} {
		c := connect(t)
		_ = c.ExchangeDeclare(uniqueName(), recentHistory, true, false, false, false, amqp.Table{"x-recent-history-length": length})
		c.expectRefusal(amqpwire.PreconditionFailed, "Invalid argument "+shown+", 'x-recent-history-length' must be a positive integer")
	}
}
