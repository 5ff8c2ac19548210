package differential

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// A broker has an address for each of a script's two connections.
type broker struct {
	name       string
	uris       [2]amqp.URI
	isRabbitMQ bool
	// tamper, unless it is nil, alters what the broker sends.
	tamper func(*step)
}

// Each connection has one more channel, on which the player asks what no script does.
const (
	ownChannel   = channels + 1
	barrierQueue = "diff.barrier"
)

func connectionOf(channel uint16) int { return int(channel) / channels }

// A player takes one broker through a script, and follows what it answers.
type player struct {
	*broker
	t        *testing.T
	sockets  [2]*socket // nil while closed
	channels [channels + 1]channelState
	ownOpen  [2]bool
	queues   map[string]*queueState
	history
	last  uint16 // the channel of the step
	heard []step // since the step began
}

// history says what the script has used so far.
type history struct {
	expiring bool // an expiration
	urgent   bool // a priority that is high for a quorum queue
	blind    bool // a BCC header
	deleted  bool // a queue has gone
	rationed bool // a prefetch
	sharing  bool // a global prefetch, a commit that settles, or one step to settle for two consumers
}

func (h *history) note(p message.Properties) {
	_, blind := p.Headers.Get("BCC")
	h.expiring, h.urgent, h.blind = h.expiring || p.Expiration != nil, h.urgent || p.Priority > 4, h.blind || blind
}

type channelState struct {
	open, confirms, transacts bool
	held, uncommitted         []uint64               // delivery tags
	origins                   map[uint64]*queueState // by tag
	consumers                 map[string]*amqpwire.BasicConsume
	lastQueue                 string
	globalPrefetch, fetched   bool
}

func (ch *channelState) hold(tag uint64, from *queueState) {
	if ch.origins == nil {
		ch.origins = map[uint64]*queueState{}
	}
	ch.held, ch.origins[tag] = append(ch.held, tag), from
}

type queueState struct {
	*amqpwire.QueueDeclare
	connection int
	delivered  bool // a get or a cancelled consumer may hold a delivery of it
	ranked     bool // it has had a consumer with a priority
}

func (q *queueState) argument(name string) string {
	if q == nil {
		return ""
	}
	if value, given := q.Arguments.Get(name); given {
		return value.String()
	}
	return ""
}

func (q *queueState) has(name string) (given bool) {
	if q != nil {
		_, given = q.Arguments.Get(name)
	}
	return given
}

func (q *queueState) isLimited() bool { return q.has("x-max-length") || q.has("x-max-length-bytes") }

func (q *queueState) isQuorum() bool { return q.argument("x-queue-type") == "quorum" }

// newPlayer removes what an earlier script has left.
func newPlayer(t *testing.T, b *broker) *player {
	p := &player{broker: b, t: t, queues: map[string]*queueState{}}
	deadline := time.Now().Add(waitLimit)
	for _, name := range slices.Concat(queues, exchanges, oddNames) {
		if strings.HasPrefix(name, "diff.") && !strings.Contains(name, "\n") {
			for p.ask(&amqpwire.QueueDelete{Queue: name}).ID() != amqpwire.IDQueueDeleteOk { // it is exclusive, and its connection is going
				if time.Now().After(deadline) {
					t.Fatalf("%s will not delete the queue %q", b.name, name)
				}
			}
			p.ask(&amqpwire.ExchangeDelete{Exchange: name})
		}
	}
	p.ask(&amqpwire.QueueDeclare{Queue: barrierQueue, Durable: true, Arguments: fieldtable.Table{}.With("x-queue-type", fieldtable.Text("quorum"))})
	return p
}

func (p *player) close() {
	for i, s := range p.sockets {
		if s != nil {
			s.send(0, &amqpwire.ConnectionClose{ReplyCode: 200})
			p.await(i, 0, amqpwire.IDConnectionCloseOk)
			s.tcp.Close()
		}
	}
}

// open makes sure of a channel, since any step may have lost it.
func (p *player) open(connection int, channel uint16, isOpen *bool) *socket {
	if p.sockets[connection] == nil {
		p.sockets[connection] = dial(p.t, p.uris[connection])
	}
	if !*isOpen {
		p.sockets[connection].send(channel, &amqpwire.ChannelOpen{})
		*isOpen = p.await(connection, channel, amqpwire.IDChannelOpenOk).method.ID() == amqpwire.IDChannelOpenOk
	}
	return p.sockets[connection]
}

func (p *player) ask(m amqpwire.Method) amqpwire.Method {
	p.open(0, ownChannel, &p.ownOpen[0]).send(ownChannel, m)
	return p.await(0, ownChannel, repliesTo(m)...).method
}

// repliesTo is empty for a method that has none.
func repliesTo(m amqpwire.Method) []amqpwire.MethodID {
	if noWait := reflect.ValueOf(m).Elem().FieldByName("NoWait"); noWait.IsValid() && noWait.Bool() {
		return nil
	}
	switch id := m.ID(); id {
	case amqpwire.IDBasicPublish, amqpwire.IDBasicAck, amqpwire.IDBasicNack, amqpwire.IDBasicReject:
		return nil
	case amqpwire.IDBasicGet:
		return []amqpwire.MethodID{amqpwire.IDBasicGetOk, amqpwire.IDBasicGetEmpty}
	case amqpwire.IDExchangeUnbind:
		return []amqpwire.MethodID{amqpwire.IDExchangeUnbindOk}
	default:
		return []amqpwire.MethodID{id + 1}
	}
}

// await gives the first of some methods on a channel, or else the close that came instead. It hears all the others.
func (p *player) await(connection int, channel uint16, ids ...amqpwire.MethodID) step {
	for {
		got := p.sockets[connection].receive()
		if p.tamper != nil {
			p.tamper(&got)
		}
		id := got.method.ID()
		if got.channel == channel && slices.Contains(ids, id) {
			return got
		}
		p.hear(connection, got)
		if id == amqpwire.IDConnectionClose || id == amqpwire.IDChannelClose && got.channel == channel {
			return got
		}
	}
}

func (p *player) hear(connection int, got step) {
	if got.channel == ownChannel {
		p.sockets[connection].send(ownChannel, &amqpwire.ChannelCloseOk{})
		p.ownOpen[connection] = false
		return
	}
	p.heard = append(p.heard, got)
	switch ch := &p.channels[got.channel]; m := got.method.(type) {
	case *amqpwire.ConnectionClose:
		p.sockets[connection].send(0, &amqpwire.ConnectionCloseOk{})
		p.sockets[connection].tcp.Close()
		p.sockets[connection], p.ownOpen[connection] = nil, false
		for id := range p.channels {
			if connectionOf(uint16(id)) == connection {
				p.channels[id] = channelState{}
			}
		}
	case *amqpwire.ChannelClose:
		p.sockets[connection].send(got.channel, &amqpwire.ChannelCloseOk{})
		*ch = channelState{}
	case *amqpwire.ChannelCloseOk:
		*ch = channelState{}
	case *amqpwire.BasicDeliver:
		if c := ch.consumers[m.ConsumerTag]; c != nil && !c.NoAck {
			ch.hold(m.DeliveryTag, p.queues[c.Queue])
		}
	case *amqpwire.BasicCancel:
		delete(ch.consumers, m.ConsumerTag)
	case *amqpwire.BasicAck:
		m.Multiple = false // which says nothing, as only one publish is ever unconfirmed
	case *amqpwire.BasicNack:
		m.Multiple = false
	}
}

// resolve fills in the tag of a step that picks one. It is false if the step would only repeat a common error, or have
// two queues race for a channel's tags.
func (p *player) resolve(s step) (step, bool) {
	ch := &p.channels[s.channel]
	switch m := s.method.(type) {
	case *amqpwire.BasicConsume:
		for _, c := range ch.consumers {
			if c.Queue != m.Queue {
				return s, false
			}
		}
		return s, ch.consumers[m.ConsumerTag] == nil || m.Exclusive
	case *amqpwire.TxCommit, *amqpwire.TxRollback:
		return s, ch.transacts || len(ch.held)%2 == 1
	}
	if s.pick == 0 || len(ch.held) == 0 {
		return s, s.pick == 0
	}
	m := reflect.New(reflect.TypeOf(s.method).Elem())
	m.Elem().Set(reflect.ValueOf(s.method).Elem())
	m.Elem().FieldByName("DeliveryTag").SetUint(ch.held[s.pick%len(ch.held)])
	s.method = m.Interface().(amqpwire.Method)
	return s, true
}

// play sends a step, and waits for its reply or its confirm.
func (p *player) play(s step) {
	connection, ch := connectionOf(s.channel), &p.channels[s.channel]
	socket := p.open(connection, s.channel, &ch.open)
	p.last, p.heard = s.channel, nil
	frames, replies := s.method.Append(nil, s.channel), repliesTo(s.method)
	if s.properties != nil {
		frames = amqpwire.AppendBody(amqpwire.AppendContentHeader(frames, s.channel, len(s.body), s.properties), s.channel, []byte(s.body), frameMax)
		p.note(s.parsed())
		if ch.confirms {
			replies = []amqpwire.MethodID{amqpwire.IDBasicAck, amqpwire.IDBasicNack}
		}
	}
	socket.write(frames)
	if cancel, ok := s.method.(*amqpwire.BasicCancel); ok && ch.consumers[cancel.ConsumerTag] != nil {
		if q := p.queues[ch.consumers[cancel.ConsumerTag].Queue]; q != nil {
			q.delivered = true
		}
	}
	p.sharing = p.sharing || s.method.ID() == amqpwire.IDTxCommit && len(ch.uncommitted) > 0
	held := len(ch.held) + len(ch.uncommitted)
	ch.follow(s.method)
	p.sharing = p.sharing || ch.globalPrefetch || len(ch.consumers) > 1 && held-len(ch.held)-len(ch.uncommitted) > 1
	var reply amqpwire.Method
	if replies == nil {
		p.sync(s.channel)
	} else if got := p.await(connection, s.channel, replies...); slices.Contains(replies, got.method.ID()) {
		p.hear(connection, got)
		reply = got.method
	}
	switch m := s.method.(type) {
	case *amqpwire.BasicGet:
		q := p.situation(s).queue(m.Queue)
		if q != nil {
			q.delivered = true
		}
		if got, ok := reply.(*amqpwire.BasicGetOk); ok && !m.NoAck {
			ch.hold(got.DeliveryTag, q)
			ch.fetched = true
		}
	case *amqpwire.BasicConsume:
		_, ranked := m.Arguments.Get("x-priority")
		if q := p.situation(s).queue(m.Queue); q != nil && ranked {
			q.ranked = true
		}
	case *amqpwire.BasicQos:
		p.rationed = p.rationed || m.PrefetchCount > 0
	case *amqpwire.QueueDeclare:
		name := strings.ReplaceAll(m.Queue, "\n", "")
		if declared, ok := reply.(*amqpwire.QueueDeclareOk); ok {
			name = declared.Queue
		}
		if ch.open {
			ch.lastQueue = name
			if p.queues[name] == nil {
				p.queues[name] = &queueState{QueueDeclare: m, connection: connection}
			}
		}
	}
}

// follow takes a method to succeed, since a failure closes the channel.
func (ch *channelState) follow(m amqpwire.Method) {
	settle := func(tag uint64, multiple bool) {
		ch.held = slices.DeleteFunc(ch.held, func(held uint64) bool {
			settled := held == tag || multiple && (held < tag || tag == 0)
			if settled && ch.transacts {
				ch.uncommitted = append(ch.uncommitted, held)
			}
			return settled
		})
	}
	switch m := m.(type) {
	case *amqpwire.BasicAck:
		settle(m.DeliveryTag, m.Multiple)
	case *amqpwire.BasicNack:
		settle(m.DeliveryTag, m.Multiple)
	case *amqpwire.BasicReject:
		settle(m.DeliveryTag, false)
	case *amqpwire.BasicRecover:
		ch.held = nil
	case *amqpwire.BasicQos:
		ch.globalPrefetch = m.Global && m.PrefetchCount > 0 || !m.Global && ch.globalPrefetch
	case *amqpwire.BasicConsume:
		if ch.consumers == nil {
			ch.consumers = map[string]*amqpwire.BasicConsume{}
		}
		c := *m
		c.Queue = cmp.Or(m.Queue, ch.lastQueue)
		ch.consumers[m.ConsumerTag] = &c
	case *amqpwire.BasicCancel:
		delete(ch.consumers, m.ConsumerTag)
	case *amqpwire.ConfirmSelect:
		ch.confirms = true
	case *amqpwire.TxSelect:
		ch.transacts = true
	case *amqpwire.TxCommit:
		ch.uncommitted = nil
	case *amqpwire.TxRollback:
		ch.held, ch.uncommitted = slices.Sorted(slices.Values(append(ch.held, ch.uncommitted...))), nil
	}
}

// sync is a round trip that leaves no trace.
func (p *player) sync(channel uint16) {
	if connection := connectionOf(channel); p.channels[channel].open {
		p.sockets[connection].send(channel, &amqpwire.ExchangeDeclare{Exchange: "amq.direct", Passive: true})
		p.await(connection, channel, amqpwire.IDExchangeDeclareOk)
	}
}

// count asks about all of a connection's queues at once, and forgets those that have gone.
func (p *player) count(connection int) (seen []string) {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(p.queues)), func(name string) bool { return p.queues[name].connection != connection })
	if len(names) == 0 {
		return nil
	}
	var frames []byte
	for _, name := range names {
		frames = (&amqpwire.QueueDeclare{Queue: name, Passive: true}).Append(frames, ownChannel)
	}
	p.open(connection, ownChannel, &p.ownOpen[connection]).write(frames)
	for _, name := range names {
		counts, exists := p.await(connection, ownChannel, amqpwire.IDQueueDeclareOk).method.(*amqpwire.QueueDeclareOk)
		if !exists {
			delete(p.queues, name)
			p.deleted = true
			return p.count(connection)
		}
		seen = append(seen, fmt.Sprintf("%.20q has %d ready, %d consumers", madeUp.ReplaceAllString(name, "amq.gen"), counts.MessageCount, counts.ConsumerCount))
	}
	return seen
}

// awaitLog returns once the broker's log is synced. RabbitMQ's quorum queues share one, for which a count
// does not wait. In usagi a delivery may be waiting for its mark.
func (p *player) awaitLog() { p.ask(&amqpwire.QueuePurge{Queue: barrierQueue}) }

// look makes a round trip through every queue and then every channel that may be sent something, and gives
// all that the step has led to so far.
func (p *player) look() (seen []string) {
	if p.isRabbitMQ && slices.ContainsFunc(slices.Collect(maps.Values(p.queues)), (*queueState).isQuorum) {
		p.awaitLog()
	}
	for connection := range p.sockets {
		seen = append(seen, p.count(connection)...)
	}
	slices.Sort(seen)
	for channel, ch := range p.channels {
		if len(ch.consumers) > 0 || channel == int(p.last) {
			p.sync(uint16(channel))
		}
	}
	// AMQP orders a channel's answers, and each consumer's deliveries, but not the one against the other.
	lane := func(s step) string {
		switch m := s.method.(type) {
		case *amqpwire.BasicDeliver:
			return fmt.Sprint(s.channel, m.ConsumerTag)
		case *amqpwire.BasicCancel:
			return fmt.Sprint(s.channel, m.ConsumerTag)
		}
		return fmt.Sprint(s.channel)
	}
	var heard []string
	for _, s := range slices.SortedStableFunc(slices.Values(p.heard), func(a, b step) int { return cmp.Compare(lane(a), lane(b)) }) {
		heard = append(heard, s.String())
	}
	return append(heard, seen...)
}

// settle looks until so many looks in a row have shown nothing new.
func (p *player) settle(looks int) []string {
	seen := p.look()
	for same := 0; same < looks; same++ {
		if again := p.look(); !slices.Equal(again, seen) {
			seen, same = again, -1
		}
	}
	return seen
}
