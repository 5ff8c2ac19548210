package blackbox

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	defaultFrameMax   = 131072
	defaultChannelMax = 2047
)

var (
	defaultTuning = amqpwire.ConnectionTuneOk{ChannelMax: defaultChannelMax, FrameMax: defaultFrameMax}
	noProperties  = []byte{0, 0}
)

// socket speaks AMQP frame by frame, for what a client library hides or refuses to send.
type socket struct {
	t        *testing.T
	tcp      net.Conn
	in       *bufio.Reader
	frameMax int
}

// dial gives a socket that has sent nothing yet.
func dial(t *testing.T) *socket {
	t.Helper()
	tcp := dialTCP(t)
	return &socket{t, tcp, bufio.NewReader(tcp), defaultFrameMax}
}

// open gives a socket that is past the handshake, with channel 1 open.
func open(t *testing.T) *socket {
	t.Helper()
	return dial(t).logIn().tune(defaultTuning).open()
}

func (s *socket) greet() *amqpwire.ConnectionStart {
	s.t.Helper()
	s.write([]byte(amqpwire.ProtocolHeader))
	return expect[*amqpwire.ConnectionStart](s, 0)
}

func startOk(mechanism, response string, capabilities ...string) *amqpwire.ConnectionStartOk {
	offered := fieldtable.Table{}.With("authentication_failure_close", fieldtable.Bool(true))
	for _, name := range capabilities {
		offered = offered.With(name, fieldtable.Bool(true))
	}
	properties := fieldtable.Table{}.With("capabilities", fieldtable.Nested(offered))
	return &amqpwire.ConnectionStartOk{ClientProperties: properties, Mechanism: mechanism, Response: response, Locale: "en_US"}
}

func (s *socket) logIn(capabilities ...string) *socket {
	s.t.Helper()
	s.greet()
	s.send(0, startOk("PLAIN", brokerURI(s.t).PlainAuth().Response(), capabilities...))
	expect[*amqpwire.ConnectionTune](s, 0)
	return s
}

func (s *socket) tune(tuning amqpwire.ConnectionTuneOk) *socket {
	s.t.Helper()
	s.send(0, &tuning)
	s.frameMax = int(tuning.FrameMax)
	return s
}

func (s *socket) open() *socket {
	s.t.Helper()
	s.call(0, &amqpwire.ConnectionOpen{VirtualHost: brokerURI(s.t).Vhost})
	s.call(1, &amqpwire.ChannelOpen{})
	return s
}

func frame(frameType byte, channel uint16, payload string) []byte {
	start := amqpwire.AppendFrameStart(nil, frameType, channel, len(payload))
	return append(append(start, payload...), amqpwire.FrameEnd)
}

func method(channel uint16, m amqpwire.Method) []byte { return m.Append(nil, channel) }

func header(channel uint16, bodySize int) []byte {
	return amqpwire.AppendContentHeader(nil, channel, bodySize, noProperties)
}

// headerProperties are properties with headers alone.
func headerProperties(headers fieldtable.Table) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0x20, 0}, uint32(len(headers))), headers...)
}

// write sends frames in one piece.
func (s *socket) write(frames ...[]byte) {
	s.t.Helper()
	must(s.t, s.tcp.SetWriteDeadline(time.Now().Add(waitLimit)))
	_, err := s.tcp.Write(slices.Concat(frames...))
	must(s.t, err)
}

func (s *socket) send(channel uint16, m amqpwire.Method) {
	s.t.Helper()
	s.write(method(channel, m))
}

// call sends a method, whose -ok must be the next to arrive.
func (s *socket) call(channel uint16, m amqpwire.Method) amqpwire.Method {
	s.t.Helper()
	s.send(channel, m)
	reply := expect[amqpwire.Method](s, channel)
	if reply.ID().String() != m.ID().String()+"-ok" {
		s.t.Fatalf("%v was answered with %v %+v", m.ID(), reply.ID(), reply)
	}
	return reply
}

// sync is a round trip. It shows that what went before was accepted, and drew no other answer.
func (s *socket) sync(channel uint16) {
	s.t.Helper()
	s.call(channel, &amqpwire.ExchangeDeclare{Exchange: "amq.direct", Type: "direct", Passive: true})
}

// message is the frames of a publish through the default exchange.
func (s *socket) message(channel uint16, key string, properties, body []byte) []byte {
	frames := method(channel, &amqpwire.BasicPublish{RoutingKey: key, Mandatory: true})
	frames = amqpwire.AppendContentHeader(frames, channel, len(body), properties)
	return amqpwire.AppendBody(frames, channel, body, s.frameMax)
}

func (s *socket) readFrame() amqpwire.Frame {
	s.t.Helper()
	must(s.t, s.tcp.SetReadDeadline(time.Now().Add(waitLimit)))
	var buf []byte
	for {
		f, size, err := amqpwire.ParseFrame(buf, s.frameMax)
		must(s.t, err)
		have := len(buf)
		if size <= have {
			return f
		}
		buf = append(buf, make([]byte, size-have)...)
		if _, err := io.ReadFull(s.in, buf[have:]); err != nil {
			s.t.Fatalf("waiting for a frame: %v", err)
		}
	}
}

// read gives the next frame that is no heartbeat, which must be of this type.
func (s *socket) read(frameType byte) amqpwire.Frame {
	s.t.Helper()
	for {
		if f := s.readFrame(); f.Type != amqpwire.FrameHeartbeat {
			equal(s.t, "frame type", f.Type, frameType)
			return f
		}
	}
}

// expect gives the next method, which must be an M on this channel.
func expect[M amqpwire.Method](s *socket, channel uint16) M {
	s.t.Helper()
	f := s.read(amqpwire.FrameMethod)
	decoded, err := amqpwire.DecodeMethod(f.Payload)
	must(s.t, err)
	m, ok := decoded.(M)
	if !ok || f.Channel != channel {
		s.t.Fatalf("got %v %+v on channel %d, want %T on channel %d", decoded.ID(), decoded, f.Channel, m, channel)
	}
	return m
}

// content reads the frames that follow a deliver, a get-ok or a return.
func (s *socket) content() (properties, body []byte) {
	s.t.Helper()
	size, properties, err := amqpwire.ParseContentHeader(s.read(amqpwire.FrameHeader).Payload)
	must(s.t, err)
	for uint64(len(body)) < size {
		body = append(body, s.read(amqpwire.FrameBody).Payload...)
	}
	equal(s.t, "body size", uint64(len(body)), size)
	return properties, body
}

// delivery reads a whole delivery on channel 1.
func (s *socket) delivery() (properties, body []byte) {
	s.t.Helper()
	expect[*amqpwire.BasicDeliver](s, 1)
	return s.content()
}

// noMethod is the cause of a close that blames a frame and not a method.
const noMethod amqpwire.MethodID = 0

func (s *socket) checkClose(got amqpwire.ConnectionClose, code amqpwire.Code, text string, cause amqpwire.MethodID) {
	s.t.Helper()
	checkText(s.t, got.ReplyText, code.String()+" - "+text)
	equal(s.t, "reply code", got.ReplyCode, code)
	equal(s.t, "method blamed", amqpwire.MethodID(got.ClassID)<<16|amqpwire.MethodID(got.MethodID), cause)
}

func (s *socket) expectChannelClose(channel uint16, code amqpwire.Code, text string, cause amqpwire.MethodID) {
	s.t.Helper()
	s.checkClose(amqpwire.ConnectionClose(*expect[*amqpwire.ChannelClose](s, channel)), code, text, cause)
}

func (s *socket) expectClose(code amqpwire.Code, text string, cause amqpwire.MethodID) {
	s.t.Helper()
	s.checkClose(*expect[*amqpwire.ConnectionClose](s, 0), code, text, cause)
}

// expectCloseAmong is for faults that more than one reply code describes.
func (s *socket) expectCloseAmong(codes ...amqpwire.Code) {
	s.t.Helper()
	got := expect[*amqpwire.ConnectionClose](s, 0)
	if !slices.Contains(codes, got.ReplyCode) {
		s.t.Fatalf("closed with %+v, want one of %v", got, codes)
	}
	checkText(s.t, got.ReplyText, got.ReplyCode.String()+" - *")
}

// untilHangUp wants the broker to hang up, and returns what it sent first.
func (s *socket) untilHangUp() []byte {
	s.t.Helper()
	must(s.t, s.tcp.SetReadDeadline(time.Now().Add(waitLimit)))
	sent, err := io.ReadAll(s.in)
	if !errors.Is(err, syscall.ECONNRESET) {
		must(s.t, err)
	}
	return sent
}
