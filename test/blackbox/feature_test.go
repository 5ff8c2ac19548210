package blackbox

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A test waits out a brief time, and never sees the end of a distant one. It may say that something
// does not happen early, and that it happens, but never that it happens soon.
const (
	brief   = 150 * time.Millisecond
	distant = time.Hour
)

// What RabbitMQ does instead, by the name of the kind of queue on which it differs.
type differences map[string]string

func onClassic(instead string) differences {
	return differences{"durable": instead, "transient": instead}
}

func onQuorum(instead string) differences { return differences{"quorum": instead} }

func onAll(instead string) differences {
	all := onClassic(instead)
	maps.Copy(all, onQuorum(instead))
	return all
}

// eachKind runs a test for every kind of queue, with a connection of its own.
func eachKind(t *testing.T, rabbit differences, test func(*testing.T, *channel, kind)) {
	t.Parallel()
	for name, k := range allKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if instead, differs := rabbit[name]; differs {
				onlyUsagi(t, instead)
			}
			test(t, connect(t), k)
		})
	}
}

func (k kind) withTime(name string, d time.Duration) kind { return k.with(name, d.Milliseconds()) }

func (k kind) dyingInto(queue string) kind {
	return k.with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", queue)
}

func (k kind) refusingPast(length int) kind {
	return k.with("x-max-length", length).with("x-overflow", "reject-publish")
}

func (c *channel) declare(queue string, k kind) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, k.durable, false, false, false, k.args)
	must(c.t, err)
}

// withDeadLetters declares a queue that is given the bodies, and another for its dead letters.
func (c *channel) withDeadLetters(k kind, bodies string) (queue, dead string) {
	c.t.Helper()
	dead = c.queue(durable, "")
	return c.queue(k.dyingInto(dead), bodies), dead
}

func (c *channel) send(queue string, messages ...amqp.Publishing) {
	c.t.Helper()
	for _, message := range messages {
		c.publish("", queue, message)
	}
}

// expectNack publishes a mandatory message, which must be refused and not returned.
func (c *channel) expectNack(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, true, false, message)
	must(c.t, err)
	equal(c.t, "publish acked", confirm.Wait(), false)
	c.sync() // a closed channel would have looked like a nack
	equal(c.t, "returned", c.returned(), "")
}

// discard rejects the next messages, which must have these bodies.
func (c *channel) discard(queue, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		delivery := c.get(queue)
		equal(c.t, "message", shown(delivery), body)
		must(c.t, delivery.Reject(false))
	}
}

func (c *channel) purge(queue string) int {
	c.t.Helper()
	count, err := c.QueuePurge(queue, false)
	must(c.t, err)
	return count
}

func carrying(message amqp.Publishing, name string, value any) amqp.Publishing {
	headers := amqp.Table{name: value}
	maps.Copy(headers, message.Headers)
	message.Headers = headers
	return message
}

func expiring(message amqp.Publishing, after time.Duration) amqp.Publishing {
	message.Expiration = strconv.FormatInt(after.Milliseconds(), 10)
	return message
}

func ranked(body string, level uint8) amqp.Publishing {
	message := persistent(body)
	message.Priority = level
	return message
}

// thisMillisecond is the present as a broker stamps it on what may expire.
func thisMillisecond() time.Time { return time.Now().Truncate(time.Millisecond) }

func notBefore(t *testing.T, what string, earliest time.Time) {
	t.Helper()
	if early := time.Until(earliest); early > 0 {
		t.Fatalf("%s came %v early", what, early)
	}
}

// inTime repeats an attempt, with a longer delay each time, until one is over before its delay is.
func inTime(attempt func(delay time.Duration)) {
	for delay := brief; ; delay *= 2 {
		start := time.Now()
		attempt(delay)
		if time.Since(start) < delay {
			return
		}
	}
}

// expectLogged waits for one line that has all the words. The log of a broker in another process is
// out of sight, so that one is only given time.
func expectLogged(t *testing.T, words ...string) {
	t.Helper()
	if brokerLog == nil {
		time.Sleep(brief)
		return
	}
	eventually(t, "log lines with "+strings.Join(words, " and "), func() int {
		return len(slices.DeleteFunc(brokerLog.all(), func(line string) bool { return !containsAll(line, words) }))
	}, 1)
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// expectMentions wants the broker to close this channel with a 406 whose text has all the words.
func (c *channel) expectMentions(words ...string) {
	c.t.Helper()
	refusal := receive(c.t, "channel.close", c.closed)
	if refusal.Code != amqp.PreconditionFailed || !containsAll(refusal.Reason, words) {
		c.t.Fatalf("closed with %d %q, want 406 and all of %q", refusal.Code, refusal.Reason, words)
	}
}
