package differential

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A known is a difference from RabbitMQ that is meant, or that chance decides. It has one of three ways to be dealt with.
type known struct {
	// words are where docs/coming-from-rabbitmq.md tells of it.
	words string
	// chance says that two runs of any broker can differ so.
	chance bool
	// avoid says that a step would bring it about, and is to be passed over.
	avoid func(in situation) bool
	// blur takes it out of a line that either broker gave.
	blur func(in situation, line string) string
	// parts says that it has come about, and has left the brokers in different states. The script ends there.
	parts func(in situation, usagi, rabbitMQ []string) bool
}

var knowns = []known{
	{words: "the cause of an invalid argument", blur: cut(`(invalid (?:type '\w+' for )?arg '[^']*' .*?in vhost '[^']*').*(" ClassID)`)},
	{words: "a quorum queue's count of consumers", blur: func(in situation, line string) string {
		for name, q := range in.queues {
			if q.isQuorum() && (q.delivered || q.has("x-single-active-consumer")) && strings.Contains(line, `"`+name+`"`) {
				return consumerCount.ReplaceAllString(line, "")
			}
		}
		return line
	}},
	{words: "a redeclare that differs in several arguments", blur: func(in situation, line string) string {
		if q := in.declares(); q != nil && in.queue(q.Queue).differences(q) > 1 {
			return cut(`(inequivalent arg )'x-.*(" ClassID)`)(in, line)
		}
		return line
	}},
	{words: "a declare with several invalid ones", parts: func(_ situation, usagi, rabbitMQ []string) bool {
		a, b := firstDifference(usagi, rabbitMQ)
		return invalidArgument(a) != "" && invalidArgument(b) != "" && invalidArgument(a) != invalidArgument(b)
	}},
	{words: "a dead letter from a quorum queue", blur: func(in situation, line string) string {
		if strings.Contains(line, "x-death") && in.any((*queueState).isQuorum) {
			return deliveryCount.ReplaceAllString(line, "")
		}
		return line
	}},
	{words: "the count in `basic.get-ok`", blur: func(in situation, line string) string {
		if in.method.ID() == amqpwire.IDBasicGet && in.expiring {
			return messageCount.ReplaceAllString(line, "")
		}
		return line
	}},
	{words: "messages that come back to a quorum queue", parts: func(_ situation, usagi, rabbitMQ []string) bool {
		a, b := firstDifference(usagi, rabbitMQ)
		return bodyOf(a) != bodyOf(b) && bodyOf(a) != "" && strings.Contains(b, "x-delivery-count")
	}},
	{words: "a publish with several faults", blur: func(in situation, line string) string {
		if _, err := strconv.ParseUint(string(in.parsed().Expiration), 10, 32); in.parsed().Expiration != nil && err != nil {
			return cut(`(PRECONDITION_FAILED - )(?:invalid expiration|invalid message|user_id).*(" ClassID)`)(in, line)
		}
		return line
	}},
	{words: "an unknown exchange type", blur: cut(`(- )(?:unknown|invalid)( exchange type)`)},
	{words: "a quorum queue's two priorities", parts: func(in situation, usagi, rabbitMQ []string) bool {
		a, b := firstDifference(usagi, rabbitMQ)
		return bodyOf(a) != bodyOf(b) && bodyOf(a) != "" && bodyOf(b) != "" && in.urgent && in.any((*queueState).isQuorum)
	}},
	{words: "the delivery tags of two consumers", chance: true, parts: func(_ situation, usagi, rabbitMQ []string) bool {
		return alikeWithout(deliveryTag, usagi, rabbitMQ) && count(usagi, `Tag="c1"`) > 0 && count(usagi, `Tag="c2"`) > 0
	}},
	{words: "an expired message in a full queue", avoid: func(in situation) bool {
		q := in.declares()
		return q.isLimited() && q.argument("x-message-ttl") == "0" || string(in.parsed().Expiration) == "0" && in.any((*queueState).isLimited)
	}},
	{words: "a requeue that overfills a queue", parts: func(in situation, usagi, rabbitMQ []string) bool {
		a, b := firstDifference(usagi, rabbitMQ)
		spared := count(usagi, "Redelivered") > count(rabbitMQ, "Redelivered") || strings.Contains(a, "Redelivered") && count(rabbitMQ, bodyOf(a)) == 0 && bodyOf(b) != ""
		return in.any((*queueState).isLimited) && spared && count(usagi, "basic.deliver") > 0
	}},
	{words: "`x-max-length-bytes` on a quorum queue", avoid: func(in situation) bool {
		q := in.declares()
		return q.isQuorum() && q.has("x-max-length-bytes")
	}},
	{words: "`basic.get` on a quorum queue with a single active consumer", avoid: func(in situation) bool {
		get, ok := in.method.(*amqpwire.BasicGet)
		return ok && in.queue(get.Queue).isQuorum() && in.queue(get.Queue).argument("x-single-active-consumer") == "true"
	}},
	{words: "a key that is also in `BCC`", blur: func(in situation, line string) string {
		return routingKeys.ReplaceAllStringFunc(line, func(keys string) string {
			if !in.blind {
				return keys
			}
			return strings.Join(slices.Sorted(strings.FieldsSeq(strings.NewReplacer("[", " ", "]", " ").Replace(keys))), " ")
		})
	}},
	{words: "expiry in a queue with priorities", parts: func(in situation, usagi, rabbitMQ []string) bool {
		a, b := firstDifference(usagi, rabbitMQ)
		ranked := in.any(func(q *queueState) bool { return q.has("x-max-priority") || q.isQuorum() && in.urgent })
		counts := readyCount.MatchString(a) && readyCount.ReplaceAllString(a, "") == readyCount.ReplaceAllString(b, "")
		return (in.expiring || in.parsed().Expiration != nil) && ranked && (counts || count(usagi, "original-expiration") > count(rabbitMQ, "original-expiration"))
	}},
	{words: "a global prefetch that is set", avoid: func(in situation) bool {
		qos, ok := in.method.(*amqpwire.BasicQos)
		return ok && qos.Global && in.fetched && len(in.held)+len(in.uncommitted) > 0
	}},
	{words: "which consumer is served first when several get room at once", chance: true, parts: func(in situation, usagi, other []string) bool {
		return in.sharing && alikeWithout(recipient, usagi, other)
	}},
	{words: "a dead letter and a publish, or dead letters from two queues", chance: true, parts: func(_ situation, usagi, other []string) bool {
		a, b := firstDifference(usagi, other)
		return strings.Contains(a+b, "x-death") && bodyOf(a) != "" && bodyOf(b) != "" && (bodyOf(a) != bodyOf(b) || diedIn(a) != diedIn(b))
	}},
	{words: "a commit that names a queue which has been deleted", parts: func(in situation, usagi, rabbitMQ []string) bool {
		return in.method.ID() == amqpwire.IDTxCommit && count(usagi, "tx.commit-ok") > 0 &&
			(count(rabbitMQ, "failed to deliver message: {not_found") > 0 || in.deleted && count(rabbitMQ, "partial tx completion") > 0)
	}},
	{words: "what one commit requeues", parts: func(in situation, usagi, rabbitMQ []string) bool {
		return in.method.ID() == amqpwire.IDTxCommit && count(usagi, "Redelivered") > 1 && alikeWithout(deliveryTag, usagi, rabbitMQ)
	}},
	{words: "a single active consumer that was outranked", parts: func(in situation, usagi, rabbitMQ []string) bool {
		contested := in.any(func(q *queueState) bool { return q.isQuorum() && q.ranked && q.has("x-single-active-consumer") })
		return contested && count(usagi, "basic.deliver") > count(rabbitMQ, "basic.deliver")
	}},
	{words: "an unknown `x-queue-type`", parts: func(_ situation, usagi, rabbitMQ []string) bool {
		return count(usagi, "invalid arg 'x-queue-type'") > 0 && count(rabbitMQ, "ReplyCode=541") > 0
	}},
	{words: "settling a delivery from a queue that has been deleted and declared again", avoid: func(in situation) bool {
		settles := slices.Contains([]amqpwire.MethodID{amqpwire.IDBasicAck, amqpwire.IDBasicNack, amqpwire.IDBasicReject, amqpwire.IDBasicRecover, amqpwire.IDTxCommit}, in.method.ID())
		return settles && slices.ContainsFunc(slices.Concat(in.held, in.uncommitted), func(tag uint64) bool {
			old := in.origins[tag]
			return old != nil && !old.isQuorum() && in.queues[old.Queue] != nil && in.queues[old.Queue] != old
		})
	}},
	{words: "what a closing connection gives back", parts: func(_ situation, usagi, rabbitMQ []string) bool {
		taken := count(rabbitMQ, "Redelivered") > 0 || ready(rabbitMQ) < ready(usagi) // the last by auto-ack, unseen
		return count(usagi, "connection.close") > 0 && len(rabbitMQ) > 0 && usagi[0] == rabbitMQ[0] && taken
	}},
	{words: "an `x-delivery-limit` that is no number", avoid: func(in situation) bool {
		if q := in.declares(); q.has("x-delivery-limit") {
			limit, _ := q.Arguments.Get("x-delivery-limit")
			_, isNumber := limit.Int()
			return !isNumber
		}
		return false
	}},
	{words: "the turns of consumers that have a prefetch", parts: func(in situation, usagi, rabbitMQ []string) bool {
		return in.rationed && alikeWithout(recipient, usagi, rabbitMQ)
	}},
	{words: "exclusive consumers, conditional deletes on quorum queues", avoid: func(in situation) bool {
		switch m := in.method.(type) {
		case *amqpwire.QueueDelete:
			return (m.IfEmpty || m.IfUnused) && in.queue(m.Queue).isQuorum()
		case *amqpwire.BasicConsume:
			return m.Exclusive && in.queue(m.Queue).isQuorum()
		}
		return false
	}},
	{words: "global prefetch on quorum queues too", avoid: func(in situation) bool {
		switch m := in.method.(type) {
		case *amqpwire.BasicQos:
			return m.Global && in.any((*queueState).isQuorum)
		case *amqpwire.BasicConsume:
			return in.globalPrefetch && in.queue(m.Queue).isQuorum()
		}
		return false
	}},
	{words: "some are tied to one type", avoid: func(in situation) bool {
		q := in.declares()
		if q.isQuorum() {
			return q.has("x-max-priority") || q.has("x-queue-mode") || q.argument("x-overflow") == "reject-publish-dlx"
		}
		return q.has("x-delivery-limit")
	}},
	{words: "quorum queues overshoot", avoid: func(in situation) bool {
		q := in.declares()
		return q.isQuorum() && q.argument("x-overflow") == "reject-publish"
	}},
	{words: "part of a transaction takes effect", parts: func(in situation, usagi, _ []string) bool {
		return in.method.ID() == amqpwire.IDTxCommit && count(usagi, "nothing in the transaction took effect") > 0
	}},
}

var (
	consumerCount   = regexp.MustCompile(`, \d+ consumers| ConsumerCount=\d+`)
	messageCount    = regexp.MustCompile(` MessageCount=\d+`)
	deliveryCount   = regexp.MustCompile(` Redelivered| x-delivery-count=long:\d+`)
	deliveryTag     = regexp.MustCompile(` DeliveryTag=\d+`)
	routingKeys     = regexp.MustCompile(`routing-keys=\[.*?\]`)
	readyCount      = regexp.MustCompile(`has \d+ ready.*| MessageCount=\d+`)
	recipient       = regexp.MustCompile(`(?m)^\d: basic.deliver ConsumerTag="c\d" DeliveryTag=\d+`)
	diedIn          = regexp.MustCompile(`x-last-death-queue="[^"]*"`).FindString
	invalidArgument = regexp.MustCompile(`invalid arg '[^']*'`).FindString
	bodyOf          = regexp.MustCompile(`"m\d+\.*"`).FindString
)

func firstDifference(a, b []string) (_, _ string) {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i], b[i]
		}
	}
	return "", ""
}

// differences counts the arguments that two declares do not share.
func (q *queueState) differences(other *queueState) int {
	if q == nil {
		return 0
	}
	names := map[string]bool{}
	for name := range slices.Concat(q.Arguments, other.Arguments).All() {
		if name := string(name); q.has(name) != other.has(name) || q.argument(name) != other.argument(name) {
			names[name] = true
		}
	}
	return len(names)
}

// cut makes a blur that keeps of a match only its first two groups.
func cut(pattern string) func(situation, string) string {
	matcher := regexp.MustCompile(pattern)
	return func(_ situation, line string) string { return matcher.ReplaceAllString(line, "$1$2") }
}

func count(lines []string, text string) int { return strings.Count(strings.Join(lines, "\n"), text) }

// ready adds up the queues' counts.
func ready(lines []string) (total int) {
	for _, line := range lines {
		var name string
		var messages int
		if _, err := fmt.Sscanf(line, "%q has %d ready", &name, &messages); err == nil {
			total += messages
		}
	}
	return total
}

// alikeWithout says that two brokers gave the same lines, in any order, but for some parts.
func alikeWithout(parts *regexp.Regexp, a, b []string) bool {
	rest := func(lines []string) []string {
		return slices.Sorted(strings.Lines(parts.ReplaceAllString(strings.Join(lines, "\n")+"\n", "")))
	}
	return slices.Equal(rest(a), rest(b))
}

// A situation is a step, with its channel and the queues as they were before it.
type situation struct {
	step
	channelState
	queues map[string]*queueState
	history
}

func (p *player) situation(s step) situation {
	return situation{s, p.channels[s.channel], maps.Clone(p.queues), p.history}
}

// queue is nil if there is none of that name.
func (in situation) queue(name string) *queueState {
	if name == "" {
		name = in.lastQueue
	}
	return in.queues[strings.ReplaceAll(name, "\n", "")]
}

// declares is nil unless the step declares a queue.
func (in situation) declares() *queueState {
	if m, ok := in.method.(*amqpwire.QueueDeclare); ok && !m.Passive {
		return &queueState{QueueDeclare: m}
	}
	return nil
}

func (in situation) any(is func(*queueState) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(in.queues)), is)
}

// find gives the first of the known differences between the match's brokers that fits, or nil.
func (m *match) find(fits func(k *known) bool) *known {
	for i := range knowns {
		if (knowns[i].chance || m.brokers[1].isRabbitMQ) && fits(&knowns[i]) {
			return &knowns[i]
		}
	}
	return nil
}

func (m *match) avoided(in situation) *known {
	return m.find(func(k *known) bool { return k.avoid != nil && k.avoid(in) })
}

func (m *match) parting(in situation, seen [2][]string) *known {
	return m.find(func(k *known) bool { return k.parts != nil && k.parts(in, seen[0], seen[1]) })
}

// judge blurs the lines that differ, and says whether none is left, and which known differences that took.
func (m *match) judge(in situation, seen [2][]string) (alike bool, met []string) {
	for i := range min(len(seen[0]), len(seen[1])) {
		a, b := seen[0][i], seen[1][i]
		if a == b {
			continue
		}
		if k := m.find(func(k *known) bool {
			if k.blur != nil {
				a, b = k.blur(in, a), k.blur(in, b)
			}
			return a == b
		}); k != nil {
			seen[0][i], seen[1][i], met = a, b, append(met, k.words)
		}
	}
	return slices.Equal(seen[0], seen[1]), met
}

func TestKnownDifferencesAreInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/coming-from-rabbitmq.md")
	must(t, err)
	for _, k := range knowns {
		if !strings.Contains(string(page), k.words) {
			t.Errorf("the page does not say %q", k.words)
		}
	}
}
