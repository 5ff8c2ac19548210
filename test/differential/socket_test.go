package differential

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	waitLimit = time.Minute
	frameMax  = 128 << 10
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A socket speaks frame by frame, since a client library would hide, reorder or refuse some of them.
type socket struct {
	t   *testing.T
	tcp net.Conn
	in  *bufio.Reader
}

func dial(t *testing.T, uri amqp.URI) *socket {
	tcp, err := net.DialTimeout("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), waitLimit)
	must(t, err)
	s := &socket{t, tcp, bufio.NewReader(tcp)}
	s.write([]byte(amqpwire.ProtocolHeader))
	s.receive()
	capabilities := fieldtable.Table{}.With("consumer_cancel_notify", fieldtable.Bool(true)).With("authentication_failure_close", fieldtable.Bool(true))
	s.send(0, &amqpwire.ConnectionStartOk{
		ClientProperties: fieldtable.Table{}.With("capabilities", fieldtable.Nested(capabilities)),
		Mechanism:        "PLAIN", Response: uri.PlainAuth().Response(), Locale: "en_US",
	})
	s.expect(amqpwire.IDConnectionTune)
	s.send(0, &amqpwire.ConnectionTuneOk{ChannelMax: 16, FrameMax: frameMax})
	s.send(0, &amqpwire.ConnectionOpen{VirtualHost: uri.Vhost})
	s.expect(amqpwire.IDConnectionOpenOk)
	return s
}

func (s *socket) write(frames []byte) {
	_, err := s.tcp.Write(frames)
	must(s.t, err)
}

func (s *socket) send(channel uint16, m amqpwire.Method) { s.write(m.Append(nil, channel)) }

func (s *socket) expect(id amqpwire.MethodID) {
	if got := s.receive(); got.method.ID() != id {
		s.t.Fatalf("got %v, want %v", got, id)
	}
}

func (s *socket) frame() amqpwire.Frame {
	must(s.t, s.tcp.SetReadDeadline(time.Now().Add(waitLimit)))
	var buf []byte
	for {
		f, size, err := amqpwire.ParseFrame(buf, frameMax)
		must(s.t, err)
		have := len(buf)
		if size <= have {
			return f
		}
		buf = append(buf, make([]byte, size-have)...)
		_, err = io.ReadFull(s.in, buf[have:])
		must(s.t, err)
	}
}

// receive gives the broker's next method, with its content.
func (s *socket) receive() step {
	f := s.frame()
	m, err := amqpwire.DecodeMethod(f.Payload)
	must(s.t, err)
	got := step{channel: f.Channel, method: m}
	if id := m.ID(); id == amqpwire.IDBasicDeliver || id == amqpwire.IDBasicGetOk || id == amqpwire.IDBasicReturn {
		var size uint64
		size, got.properties, err = amqpwire.ParseContentHeader(s.frame().Payload)
		must(s.t, err)
		for uint64(len(got.body)) < size {
			got.body += string(s.frame().Payload)
		}
	}
	return got
}
