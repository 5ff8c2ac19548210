package differential

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Channels 1 to 3 are of one connection, and 4 is of another.
const channels = 4

// A step is one method on a channel.
type step struct {
	channel uint16
	method  amqpwire.Method
	// A publish has these.
	properties []byte
	body       string
	// pick, unless it is zero, chooses the tag to settle among those that the channel holds by then.
	pick int
}

func (s step) String() string {
	text := fmt.Sprintf("%d: %s", s.channel, showMethod(s.method))
	if s.properties != nil {
		text += " " + showContent(s.properties, []byte(s.body))
	}
	return text
}

// parsed is empty unless the step is a publish.
func (s step) parsed() (p message.Properties) {
	_ = p.Parse(s.properties)
	return p
}

var (
	queues    = []string{"diff.q1", "diff.q2", "diff.q3"}
	exchanges = []string{"diff.x1", "diff.x2", "diff.x3"}
	oddNames  = []string{"", "diff.none", "amq.diff", "diff.é /'", "diff.q1\n", "diff." + strings.Repeat("n", 250)}
	keys      = []string{"a", "b", "a.b", "", "a.b.a"}
	patterns  = append([]string{"#", "*", "a.*", "#.a", "*.#.b"}, keys...)
)

// An author writes a script. Each has its own few features, since a script with all of them would
// seldom go far into any.
type author struct {
	*rand.Rand
	quorum, faulty                                                 int // percentages
	dying, limited, ranked, expiring, fleeting, transacted, routed bool

	declared  map[string]amqpwire.Method
	published int
}

func scriptOf(seed uint64, length int) (script []step) {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), declared: map[string]amqpwire.Method{}}
	a.quorum, a.faulty = oneOf(a, 0, 0, 50, 100), oneOf(a, 0, 2, 15)
	for _, feature := range []*bool{&a.dying, &a.limited, &a.ranked, &a.expiring, &a.fleeting, &a.transacted, &a.routed} {
		*feature = a.chance(40)
	}
	for i := range queues {
		script = append(script, step{channel: 1, method: a.declareExchange(exchanges[i])}, step{channel: 1, method: a.declareQueue(queues[i])})
	}
	for range 4 {
		script = append(script, step{channel: 1, method: a.bind()})
	}
	for len(script) < length {
		script = append(script, a.step())
	}
	return script
}

func oneOf[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

func (a *author) chance(percent int) bool { return a.IntN(100) < percent }

func (a *author) errs() bool { return a.chance(a.faulty) }

func (a *author) queue() string {
	if a.errs() {
		return oneOf(a, oddNames...)
	}
	return queues[min(a.IntN(len(queues)), a.IntN(len(queues)))]
}

// ownExchange is none of the broker's, so that no binding between two of those outlives a script.
func (a *author) ownExchange() string {
	if a.errs() {
		return oneOf(a, oddNames...)
	}
	return oneOf(a, exchanges...)
}

func (a *author) exchange() string {
	if a.chance(10) {
		return oneOf(a, "amq.direct", "amq.topic", "amq.fanout", "amq.match")
	}
	return a.ownExchange()
}

func (a *author) step() step {
	s := step{channel: uint16(1 + min(a.IntN(channels), a.IntN(channels+2)))}
	switch n := a.IntN(100); {
	case n < 34:
		a.publish(&s)
	case n < 46:
		s.method = &amqpwire.BasicGet{Queue: a.queue(), NoAck: a.chance(25)}
	case n < 66:
		a.settle(&s)
	case n < 72:
		s.method = a.consume()
	case n < 74:
		s.method = &amqpwire.BasicCancel{ConsumerTag: oneOf(a, "c1", "c2"), NoWait: a.chance(10)}
	case n < 77:
		s.method = &amqpwire.BasicQos{PrefetchCount: uint16(a.IntN(4)), Global: a.chance(15)}
	case n < 84:
		s.method = a.control()
	default:
		s.method = a.define()
	}
	return s
}

func (a *author) control() amqpwire.Method {
	switch {
	case a.errs():
		return oneOf[amqpwire.Method](a, &amqpwire.TxCommit{}, &amqpwire.TxRollback{}, &amqpwire.TxSelect{}, &amqpwire.BasicRecover{},
			&amqpwire.BasicQos{PrefetchSize: 1}, &amqpwire.ChannelFlow{Active: a.chance(50)})
	case a.transacted && a.chance(80):
		return oneOf[amqpwire.Method](a, &amqpwire.TxSelect{}, &amqpwire.TxSelect{}, &amqpwire.TxCommit{}, &amqpwire.TxCommit{}, &amqpwire.TxCommit{}, &amqpwire.TxRollback{})
	}
	return oneOf[amqpwire.Method](a, &amqpwire.ConfirmSelect{}, &amqpwire.ConfirmSelect{NoWait: a.chance(20)}, &amqpwire.BasicRecover{Requeue: true}, &amqpwire.ChannelClose{ReplyCode: 200})
}

func (a *author) define() amqpwire.Method {
	switch n := a.IntN(20); {
	case n < 5:
		return a.declareQueue(a.queue())
	case n < 8:
		return a.declareExchange(a.exchange())
	case n < 13:
		return a.bind()
	case n < 16:
		return a.unbind()
	case n < 17:
		return &amqpwire.QueuePurge{Queue: a.queue(), NoWait: a.chance(10)}
	case n < 19:
		return &amqpwire.QueueDelete{Queue: a.queue(), IfUnused: a.chance(40), IfEmpty: a.chance(40), NoWait: a.chance(10)}
	}
	return &amqpwire.ExchangeDelete{Exchange: a.exchange(), IfUnused: a.chance(60), NoWait: a.chance(10)}
}

func (a *author) number(n int) fieldtable.Value {
	return oneOf(a, fieldtable.Int32(int32(n)), fieldtable.Int64(int64(n)), fieldtable.Value{Type: fieldtable.TypeInt16, Data: binary.BigEndian.AppendUint16(nil, uint16(n))})
}

func (a *author) oddValue() fieldtable.Value {
	return oneOf(a, fieldtable.Int32(-1), fieldtable.Int32(0), fieldtable.Int32(2), fieldtable.Int64(1<<40), fieldtable.Text("1"), fieldtable.Text(""), fieldtable.Bool(true),
		fieldtable.Array(fieldtable.Int32(1)), fieldtable.Nested(nil), fieldtable.Value{Type: fieldtable.TypeVoid})
}

// maybe adds a field to a table, so often.
func (a *author) maybe(table *fieldtable.Table, wanted bool, percent int, name string, value fieldtable.Value) bool {
	wanted = wanted && a.chance(percent)
	if wanted {
		*table = table.With(name, value)
	}
	return wanted
}

func (a *author) declareQueue(name string) amqpwire.Method {
	if earlier, ok := a.declared["queue "+name].(*amqpwire.QueueDeclare); ok && a.chance(70) {
		again := *earlier
		again.Passive = a.chance(25)
		return &again
	}
	m := &amqpwire.QueueDeclare{Queue: name, Durable: a.chance(60), NoWait: a.chance(5) && name != ""}
	m.Exclusive, m.AutoDelete = name == "" || a.fleeting && a.chance(25), a.fleeting && a.chance(40)
	t := &m.Arguments
	quorum := a.maybe(t, name != "", a.quorum, "x-queue-type", fieldtable.Text("quorum"))
	if quorum && !a.errs() {
		m.Durable, m.Exclusive, m.AutoDelete = true, false, false
	}
	a.maybe(t, !quorum, 10, "x-queue-type", fieldtable.Text("classic"))
	if a.maybe(t, a.dying, 70, "x-dead-letter-exchange", fieldtable.Text(oneOf(a, "", a.ownExchange()))) {
		a.maybe(t, true, 60, "x-dead-letter-routing-key", fieldtable.Text(oneOf(a, a.queue(), a.queue(), "a")))
	}
	a.maybe(t, a.limited, 50, "x-max-length", a.number(a.IntN(5)))
	a.maybe(t, a.limited, 20, "x-max-length-bytes", a.number(a.IntN(20)))
	a.maybe(t, a.limited, 50, "x-overflow", fieldtable.Text(oneOf(a, "drop-head", "reject-publish", "reject-publish-dlx")))
	a.maybe(t, a.ranked && !quorum, 70, "x-max-priority", a.number(1+a.IntN(5)))
	a.maybe(t, a.expiring, 30, "x-message-ttl", fieldtable.Int32(oneOf[int32](a, 0, 3_600_000)))
	a.maybe(t, quorum, 40, "x-delivery-limit", a.number(a.IntN(3)))
	a.maybe(t, true, 10, "x-single-active-consumer", fieldtable.Bool(a.chance(80)))
	a.maybe(t, a.errs(), 100, oneOf(a, "x-max-length", "x-max-length-bytes", "x-overflow", "x-max-priority", "x-queue-type", "x-dead-letter-exchange",
		"x-dead-letter-routing-key", "x-single-active-consumer", "x-delivery-limit", "x-queue-mode", "x-unknown"), a.oddValue())
	a.maybe(t, a.errs(), 30, oneOf(a, "x-message-ttl", "x-expires"), oneOf(a, fieldtable.Int32(-1), fieldtable.Int32(0), fieldtable.Int64(1<<40), fieldtable.Text("1")))
	if a.declared["queue "+name] == nil {
		a.declared["queue "+name] = m
	}
	return m
}

func (a *author) declareExchange(name string) amqpwire.Method {
	if earlier, ok := a.declared["exchange "+name].(*amqpwire.ExchangeDeclare); ok && a.chance(70) {
		again := *earlier
		again.Passive = a.chance(25)
		return &again
	}
	m := &amqpwire.ExchangeDeclare{
		Exchange: name, Type: oneOf(a, "direct", "fanout", "topic", "headers"), Durable: a.chance(60),
		AutoDelete: a.fleeting && a.chance(40), Internal: a.routed && a.chance(10), NoWait: a.chance(5),
	}
	if a.errs() && a.chance(20) {
		m.Type = oneOf(a, "", "Direct", "x-none")
	}
	a.maybe(&m.Arguments, a.routed, 40, "alternate-exchange", fieldtable.Text(a.exchange()))
	a.maybe(&m.Arguments, a.errs(), 100, oneOf(a, "alternate-exchange", "x-unknown"), a.oddValue())
	if a.declared["exchange "+name] == nil {
		a.declared["exchange "+name] = m
	}
	return m
}

// attributes are what a headers exchange matches by.
func (a *author) attributes() (t fieldtable.Table) {
	for _, name := range []string{"h", "i", "x-j"} {
		a.maybe(&t, true, 30, name, oneOf(a, a.number(1), fieldtable.Text("1"), fieldtable.Bool(true), fieldtable.Value{Type: fieldtable.TypeVoid}))
	}
	return t
}

func (a *author) bind() (m amqpwire.Method) {
	var arguments fieldtable.Table
	if a.chance(40) {
		arguments = a.attributes()
		a.maybe(&arguments, true, 60, "x-match", fieldtable.Text(oneOf(a, "all", "any", "all-with-x", "any-with-x")))
		a.maybe(&arguments, a.errs(), 100, "x-match", a.oddValue())
	}
	m = &amqpwire.QueueBind{Queue: a.queue(), Exchange: a.exchange(), RoutingKey: oneOf(a, patterns...), Arguments: arguments, NoWait: a.chance(5)}
	if a.routed && a.chance(40) {
		m = &amqpwire.ExchangeBind{Destination: a.ownExchange(), Source: a.exchange(), RoutingKey: oneOf(a, patterns...), Arguments: arguments}
	}
	a.declared[fmt.Sprint("binding ", a.IntN(4))] = m
	return m
}

func (a *author) unbind() amqpwire.Method {
	m := a.declared[fmt.Sprint("binding ", a.IntN(4))]
	if m == nil || a.chance(20) {
		m = a.bind() // which is never sent
	}
	if b, ok := m.(*amqpwire.QueueBind); ok {
		return &amqpwire.QueueUnbind{Queue: b.Queue, Exchange: b.Exchange, RoutingKey: b.RoutingKey, Arguments: b.Arguments}
	}
	return (*amqpwire.ExchangeUnbind)(m.(*amqpwire.ExchangeBind))
}

func (a *author) consume() amqpwire.Method {
	m := &amqpwire.BasicConsume{Queue: a.queue(), ConsumerTag: oneOf(a, "c1", "c2"), NoAck: a.chance(15), Exclusive: a.chance(8), NoWait: a.chance(5)}
	a.maybe(&m.Arguments, a.ranked, 40, "x-priority", a.number(a.IntN(3)-1))
	a.maybe(&m.Arguments, a.errs(), 50, "x-priority", a.oddValue())
	return m
}

func (a *author) settle(s *step) {
	tag, multiple, requeue := uint64(a.IntN(4)), a.chance(25), a.chance(50)
	if !a.errs() {
		s.pick = 1 + a.IntN(100)
	}
	s.method = oneOf[amqpwire.Method](a, &amqpwire.BasicAck{DeliveryTag: tag, Multiple: multiple},
		&amqpwire.BasicNack{DeliveryTag: tag, Multiple: multiple, Requeue: requeue}, &amqpwire.BasicReject{DeliveryTag: tag, Requeue: requeue})
}

func (a *author) publish(s *step) {
	m := &amqpwire.BasicPublish{RoutingKey: a.queue(), Mandatory: a.chance(50), Immediate: a.errs() && a.chance(5)}
	if a.chance(45) {
		m.Exchange, m.RoutingKey = a.exchange(), oneOf(a, keys...)
	}
	a.published++
	s.method, s.body = m, fmt.Sprint("m", a.published, strings.Repeat(".", a.IntN(4)))

	headers := a.attributes()
	for _, name := range []string{"CC", "BCC"} {
		a.maybe(&headers, a.routed, 15, name, fieldtable.Array(fieldtable.Text(oneOf(a, keys...)), fieldtable.Text(a.queue())))
		a.maybe(&headers, a.errs(), 15, name, a.oddValue())
	}
	short := func(text string) []byte { return fieldtable.AppendShortstr(nil, text) }
	s.properties = []byte{0, 0}
	for i, p := range []struct { // in the order of their flags
		wanted bool
		value  []byte
	}{
		{a.chance(10), short("text/plain")},
		{a.chance(5), short("")},
		{len(headers) > 0 || a.chance(10), slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(headers))), headers)},
		{a.chance(70), []byte{oneOf[byte](a, 1, 2, 2)}},
		{a.ranked && a.chance(70), []byte{byte(a.IntN(8))}},
		{a.chance(10), short("correlation")},
		{a.chance(10), short(a.queue())},
		{a.expiring && a.chance(25), short(a.unless(oneOf(a, "0", "3600000"), "", "-1", "1.5", "soon", "99999999999999"))},
		{a.chance(10), short("id")},
		{a.chance(10), binary.BigEndian.AppendUint64(nil, 1_700_000_000)},
		{a.chance(5), short("type")},
		{a.errs(), short("nobody")},
		{a.chance(5), short("app")},
	} {
		if p.wanted {
			s.properties[i/8] |= 0x80 >> (i % 8)
			s.properties = append(s.properties, p.value...)
		}
	}
}

// unless gives what is right, unless the author errs.
func (a *author) unless(right string, wrong ...string) string {
	if a.errs() {
		return oneOf(a, wrong...)
	}
	return right
}
