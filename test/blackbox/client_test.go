package blackbox

import (
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// kind is a way to declare a queue. The kinds are stored differently and must behave alike.
type kind struct {
	durable bool
	args    amqp.Table
}

var (
	durable   = kind{durable: true}
	transient = kind{}
	quorum    = durable.with("x-queue-type", "quorum")

	allKinds     = map[string]kind{"durable": durable, "transient": transient, "quorum": quorum}
	classicKinds = map[string]kind{"durable": durable, "transient": transient}
)

func (k kind) with(name string, value any) kind {
	args := amqp.Table{name: value}
	maps.Copy(args, k.args)
	return kind{k.durable, args}
}

// channel is an amqp091-go channel with shorthands that fail the test on any error. Lists of bodies
// are written as one string of words.
type channel struct {
	*amqp.Channel
	t       *testing.T
	conn    *amqp.Connection
	tcp     net.Conn
	closed  chan *amqp.Error
	returns chan amqp.Return
}

// connect gives a channel in confirm mode, on a connection of its own.
func connect(t *testing.T) *channel {
	t.Helper()
	ch, err := connectTo(t, brokerURL)
	must(t, err)
	return ch
}

func connectTo(t *testing.T, url string) (*channel, error) {
	t.Helper()
	tcp := dialTCP(t)
	// The library waits for ever on a broker that does not answer.
	watchdog := time.AfterFunc(4*waitLimit, func() { tcp.Close() })
	t.Cleanup(func() { watchdog.Stop() })
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(string, string) (net.Conn, error) { return tcp, nil }})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return (&channel{t: t, conn: conn, tcp: tcp}).sibling(), nil
}

// sibling is another channel in confirm mode on the same connection.
func (c *channel) sibling() *channel {
	c.t.Helper()
	sibling := c.unconfirmed()
	must(c.t, sibling.Confirm(false))
	return sibling
}

// transactional is another channel in transaction mode on the same connection.
func (c *channel) transactional() *channel {
	c.t.Helper()
	sibling := c.unconfirmed()
	must(c.t, sibling.Tx())
	return sibling
}

func (c *channel) unconfirmed() *channel {
	c.t.Helper()
	opened, err := c.conn.Channel()
	must(c.t, err)
	return &channel{
		Channel: opened, t: c.t, conn: c.conn, tcp: c.tcp,
		closed:  opened.NotifyClose(make(chan *amqp.Error, 1)),
		returns: opened.NotifyReturn(make(chan amqp.Return, 16)),
	}
}

// queue declares a queue that holds the bodies, and deletes it when the test ends.
func (c *channel) queue(k kind, bodies string) string {
	c.t.Helper()
	name := queueName(c.t)
	_, err := c.QueueDeclare(name, k.durable, false, false, false, k.args)
	must(c.t, err)
	c.put(name, bodies)
	return name
}

// queueName is a new name. The queue that bears it is deleted when the test ends.
func queueName(t *testing.T) string {
	name := uniqueName()
	t.Cleanup(func() {
		_, err := connect(t).QueueDelete(name, false, false, false)
		must(t, err)
	})
	return name
}

func (c *channel) exchange(exchangeType string, args amqp.Table) string {
	c.t.Helper()
	name := exchangeName(c.t)
	must(c.t, c.ExchangeDeclare(name, exchangeType, true, false, false, false, args))
	return name
}

// exchangeName is a new name. The exchange that bears it is deleted when the test ends.
func exchangeName(t *testing.T) string {
	name := uniqueName()
	t.Cleanup(func() { must(t, connect(t).ExchangeDelete(name, false, false)) })
	return name
}

// bound declares an empty queue with one binding.
func (c *channel) bound(exchange, key string, args amqp.Table) string {
	c.t.Helper()
	queue := c.queue(durable, "")
	must(c.t, c.QueueBind(queue, key, exchange, false, args))
	return queue
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func withHeaders(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{Headers: headers, Body: []byte(body)}
}

// publish sends a mandatory message and, in confirm mode, waits for its confirm.
func (c *channel) publish(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, true, false, message)
	must(c.t, err)
	if confirm != nil && !confirm.Wait() {
		c.t.Fatalf("publish to %q with key %q was not confirmed", exchange, key)
	}
}

func (c *channel) put(queue, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.publish("", queue, persistent(body))
	}
}

// returned takes the bodies that have come back so far.
func (c *channel) returned() string {
	var bodies []string
	for len(c.returns) > 0 {
		bodies = append(bodies, string((<-c.returns).Body))
	}
	return strings.Join(bodies, " ")
}

// get waits for a message and leaves it unacknowledged.
func (c *channel) get(queue string) (delivery amqp.Delivery) {
	c.t.Helper()
	eventually(c.t, "a message to get", func() (ok bool) {
		var err error
		delivery, ok, err = c.Get(queue, false)
		must(c.t, err)
		return ok
	}, true)
	return delivery
}

// hold gets the bodies, in order, and leaves them unacknowledged.
func (c *channel) hold(queue, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		equal(c.t, "message", shown(c.get(queue)), body)
	}
}

// expectQueue empties a queue, which must hold these bodies, in order, and no more.
func (c *channel) expectQueue(queue, bodies string) {
	c.t.Helper()
	c.expectReady(queue, len(strings.Fields(bodies)))
	var got []string
	for {
		delivery, ok, err := c.Get(queue, true)
		must(c.t, err)
		if !ok {
			break
		}
		got = append(got, shown(delivery))
	}
	equal(c.t, "queue's messages", strings.Join(got, " "), bodies)
}

// shown is a delivery's body, with a prime if it is redelivered.
func shown(delivery amqp.Delivery) string {
	if delivery.Redelivered {
		return string(delivery.Body) + "'"
	}
	return string(delivery.Body)
}

func (c *channel) inspect(queue string) amqp.Queue {
	c.t.Helper()
	state, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	must(c.t, err)
	return state
}

func (c *channel) expectReady(queue string, count int) {
	c.t.Helper()
	eventually(c.t, "ready messages", func() int { return c.inspect(queue).Messages }, count)
}

func (c *channel) hasQueue(name string) bool {
	c.t.Helper()
	probe := c.unconfirmed()
	defer probe.Close()
	_, err := probe.QueueDeclarePassive(name, false, false, false, false, nil)
	return probe.found(err)
}

func (c *channel) hasExchange(name string) bool {
	c.t.Helper()
	probe := c.unconfirmed()
	defer probe.Close()
	return probe.found(probe.ExchangeDeclarePassive(name, "", false, false, false, false, nil))
}

func (c *channel) found(err error) bool {
	c.t.Helper()
	if err == nil {
		return true
	}
	code := amqpwire.Code(receive(c.t, "channel.close", c.closed).Code)
	if code != amqpwire.NotFound && code != amqpwire.ResourceLocked {
		c.t.Fatal(err)
	}
	return code == amqpwire.ResourceLocked
}

// sync is a round trip, which shows that the methods before it were accepted.
func (c *channel) sync() {
	c.t.Helper()
	must(c.t, c.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil))
}

// expectRefusal wants the broker to close this channel, and to leave its connection working.
func (c *channel) expectRefusal(code amqpwire.Code, text string) {
	c.t.Helper()
	refusal := receive(c.t, "channel.close", c.closed)
	checkText(c.t, refusal.Reason, code.String()+" - "+text)
	equal(c.t, "reply code", amqpwire.Code(refusal.Code), code)
	c.unconfirmed().sync()
}

func (c *channel) prefetch(count int)       { c.t.Helper(); must(c.t, c.Qos(count, 0, false)) }
func (c *channel) globalPrefetch(count int) { c.t.Helper(); must(c.t, c.Qos(count, 0, true)) }

func (c *channel) recoverAll() error {
	return c.Recover(true) //nolint:staticcheck // deprecated, but applications still send it
}

type consumer struct {
	on    *channel
	tag   string
	inbox <-chan amqp.Delivery
}

// consume starts a consumer that must acknowledge.
func (c *channel) consume(queue string, args amqp.Table) consumer {
	c.t.Helper()
	tag := uniqueName()
	inbox, err := c.Consume(queue, tag, false, false, false, false, args)
	must(c.t, err)
	return consumer{c, tag, inbox}
}

func (c *channel) consumeAutoAck(queue string) consumer {
	c.t.Helper()
	tag := uniqueName()
	inbox, err := c.Consume(queue, tag, true, false, false, false, nil)
	must(c.t, err)
	return consumer{c, tag, inbox}
}

func (c consumer) next() amqp.Delivery {
	c.on.t.Helper()
	return receive(c.on.t, "a delivery", c.inbox)
}

// expect wants these bodies next, and returns the last delivery.
func (c consumer) expect(bodies string) (last amqp.Delivery) {
	c.on.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		last = c.next()
		equal(c.on.t, "delivery", shown(last), body)
	}
	return last
}

func (c consumer) cancel() {
	c.on.t.Helper()
	must(c.on.t, c.on.Cancel(c.tag, false))
}
