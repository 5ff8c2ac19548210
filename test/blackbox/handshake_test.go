package blackbox

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const hangsUp = "RabbitMQ hangs up without a connection.close"

func TestServerIntroducesItself(t *testing.T) {
	t.Parallel()
	s := dial(t)
	start := s.greet()
	equal(t, "version", [2]uint8{start.VersionMajor, start.VersionMinor}, [2]uint8{0, 9})
	equal(t, "locales", start.Locales, "en_US")
	for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
		equal(t, mechanism+" offered", slices.Contains(strings.Fields(start.Mechanisms), mechanism), true)
	}
	s.send(0, startOk("PLAIN", brokerURI(t).PlainAuth().Response()))
	equal(t, "tuning", *expect[*amqpwire.ConnectionTune](s, 0),
		amqpwire.ConnectionTune{ChannelMax: defaultChannelMax, FrameMax: defaultFrameMax, Heartbeat: 60})

	properties := connect(t).conn.Properties
	for _, name := range []string{"product", "version", "platform"} {
		text, _ := properties[name].(string)
		equal(t, name+" given", text != "", true)
	}
	capabilities, _ := properties["capabilities"].(amqp.Table)
	for name := range strings.FieldsSeq(`authentication_failure_close basic.nack connection.blocked
		consumer_cancel_notify consumer_priorities direct_reply_to exchange_exchange_bindings
		per_consumer_qos publisher_confirms`) {
		equal[any](t, name, capabilities[name], true)
	}
}

func TestForeignGreetingIsAnsweredWithAProtocolHeader(t *testing.T) {
	each(t, map[string]string{"future AMQP": "AMQP\x00\x00\x0a\x00", "SSH": "SSH-2.0-"}, func(t *testing.T, greeting string) {
		s := dial(t)
		s.write([]byte(greeting))
		answer := s.untilHangUp()
		equal(t, "length of the answer", len(answer), len(amqpwire.ProtocolHeader))
		equal(t, "protocol", string(answer[:4]), "AMQP")
	})
}

func amqPlain(user, password string) string {
	return string(fieldtable.Table{}.With("LOGIN", fieldtable.Text(user)).With("PASSWORD", fieldtable.Text(password)))
}

func TestLogin(t *testing.T) {
	each(t, map[string]func(user, password string) string{
		"PLAIN":    func(user, password string) string { return "\x00" + user + "\x00" + password },
		"AMQPLAIN": amqPlain,
	}, func(t *testing.T, respond func(user, password string) string) {
		mechanism, uri := strings.TrimPrefix(t.Name(), "TestLogin/"), brokerURI(t)
		s := dial(t)
		s.greet()
		s.send(0, startOk(mechanism, respond(uri.Username, uri.Password)))
		expect[*amqpwire.ConnectionTune](s, 0)
		s.tune(defaultTuning).open()

		// One text for both, so that a stranger cannot learn which users exist.
		for _, response := range []string{respond(uri.Username, uri.Password+"!"), respond(uniqueName(), uri.Password)} {
			s := dial(t)
			s.greet()
			s.send(0, startOk(mechanism, response))
			s.expectClose(amqpwire.AccessRefused,
				"Login was refused using authentication mechanism "+mechanism+". For details see the broker logfile.", noMethod)
		}
	})
}

func TestUnknownMechanism(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, hangsUp)
	s := dial(t)
	s.greet()
	s.send(0, startOk("CARRIER-PIGEON", "coo"))
	s.expectCloseAmong(amqpwire.CommandInvalid)
}

func TestMalformedLogin(t *testing.T) {
	each(t, map[string]*amqpwire.ConnectionStartOk{
		"PLAIN, empty":          startOk("PLAIN", ""),
		"PLAIN, one part":       startOk("PLAIN", "guest"),
		"PLAIN, four parts":     startOk("PLAIN", "\x00guest\x00guest\x00"),
		"AMQPLAIN, no table":    startOk("AMQPLAIN", "junk"),
		"AMQPLAIN, no password": startOk("AMQPLAIN", string(fieldtable.Table{}.With("LOGIN", fieldtable.Text("guest")))),
	}, func(t *testing.T, login *amqpwire.ConnectionStartOk) {
		onlyUsagi(t, hangsUp)
		s := dial(t)
		s.greet()
		s.send(0, login)
		s.expectCloseAmong(amqpwire.SyntaxError, amqpwire.AccessRefused)
	})
}

func TestTuningOutOfRange(t *testing.T) {
	each(t, map[string]amqpwire.ConnectionTuneOk{
		"channel_max too high": {ChannelMax: defaultChannelMax + 1, FrameMax: defaultFrameMax},
		"frame_max too high":   {ChannelMax: 1, FrameMax: defaultFrameMax + 1},
		"frame_max too low":    {ChannelMax: 1, FrameMax: 4095},
	}, func(t *testing.T, tuning amqpwire.ConnectionTuneOk) {
		onlyUsagi(t, hangsUp)
		dial(t).logIn().tune(tuning).expectCloseAmong(amqpwire.NotAllowed)
	})
}

func TestAbsentVhost(t *testing.T) {
	t.Parallel()
	s, vhost := dial(t).logIn().tune(defaultTuning), uniqueName()
	s.send(0, &amqpwire.ConnectionOpen{VirtualHost: vhost})
	s.expectClose(amqpwire.NotAllowed, "vhost "+vhost+" not found", amqpwire.IDConnectionOpen)
}

func TestHandshakeStepsCannotBeSkipped(t *testing.T) {
	each(t, map[string]func(*socket){
		"tune before login":    func(s *socket) { s.greet(); s.tune(defaultTuning) },
		"open before login":    func(s *socket) { s.greet(); s.send(0, &amqpwire.ConnectionOpen{VirtualHost: "/"}) },
		"channel before login": func(s *socket) { s.greet(); s.send(1, &amqpwire.ChannelOpen{}) },
		"open before tune":     func(s *socket) { s.logIn().send(0, &amqpwire.ConnectionOpen{VirtualHost: "/"}) },
	}, func(t *testing.T, skip func(*socket)) {
		onlyUsagi(t, hangsUp)
		s := dial(t)
		skip(s)
		s.expectCloseAmong(amqpwire.CommandInvalid, amqpwire.ChannelError, amqpwire.UnexpectedFrame)
	})
}

func TestTuningTwice(t *testing.T) {
	t.Parallel()
	s := dial(t).logIn().tune(defaultTuning).tune(defaultTuning)
	s.expectClose(amqpwire.ChannelError, "unexpected method in connection state opening", amqpwire.IDConnectionTuneOk)
}

func TestChannelBeforeConnectionOpen(t *testing.T) {
	t.Parallel()
	s := dial(t).logIn().tune(defaultTuning)
	s.send(1, &amqpwire.ChannelOpen{})
	s.expectCloseAmong(amqpwire.UnexpectedFrame)
}

func TestHeartbeatWithinTheHandshakeIsIgnored(t *testing.T) {
	t.Parallel()
	s := dial(t).logIn()
	s.write(amqpwire.AppendHeartbeat(nil))
	s.tune(defaultTuning).open()
}

func TestStalledHandshakeIsCutOff(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("waits out the handshake's time limit")
	}
	finished, mute, greeted := open(t), dial(t), dial(t)
	greeted.greet()
	mute.untilHangUp()
	greeted.untilHangUp()
	finished.sync(1)
}

func TestUpdateSecret(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	must(t, ch.conn.UpdateSecret(brokerURI(t).Password, "rotation"))
	ch.sync()
}

func TestAccessRequestOfOldClients(t *testing.T) {
	t.Parallel()
	reply := open(t).call(1, &amqpwire.AccessRequest{Realm: "/data", Active: true, Read: true, Write: true})
	equal[amqpwire.Method](t, "reply", reply, &amqpwire.AccessRequestOk{Ticket: 1})
}

func openWithHeartbeat(t *testing.T) *socket {
	t.Helper()
	return dial(t).logIn().tune(amqpwire.ConnectionTuneOk{ChannelMax: 1, FrameMax: defaultFrameMax, Heartbeat: 1}).open()
}

func TestAnsweredHeartbeatsKeepAnIdleConnection(t *testing.T) {
	t.Parallel()
	s := openWithHeartbeat(t)
	// A silent peer would be dropped within three intervals.
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); {
		equal(t, "frame", s.readFrame(), amqpwire.Frame{Type: amqpwire.FrameHeartbeat, Payload: []byte{}})
		s.write(amqpwire.AppendHeartbeat(nil))
	}
	s.sync(1)
}

func TestSilentConsumerLosesItsMessages(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "job")
	s := openWithHeartbeat(t)
	s.call(1, &amqpwire.BasicConsume{Queue: queue})
	s.delivery()
	ch.consume(queue, nil).expect("job'")
}

func TestChangesOfAccessDoNotKeepASilentConsumerAlive(t *testing.T) {
	t.Parallel()
	n, ch := newTenant(t), connect(t)
	queue := ch.queue(durable, "")
	openWithHeartbeat(t).call(1, &amqpwire.BasicConsume{Queue: queue})
	eventually(t, "consumers", func() int {
		n.deny("read")
		n.deny("write")
		time.Sleep(brief)
		return ch.inspect(queue).Consumers
	}, 0)
}

func TestFrozenClientLosesALargeMessageThatItAskedFor(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "")
	ch.publish("", queue, persistent(strings.Repeat("x", 12<<20)))
	s := openWithHeartbeat(t)
	s.send(1, &amqpwire.BasicGet{Queue: queue})
	expect[*amqpwire.BasicGetOk](s, 1)
	equal(t, "redelivered", ch.consume(queue, nil).next().Redelivered, true)
}
