package amqpclient

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// open gives a connection whose heartbeat is 10 s, and the socket of a broker that ignores what it is sent.
func open(t *testing.T) (*Conn, net.Conn) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	greeting := (&amqpwire.ConnectionStart{Mechanisms: "PLAIN"}).Append(nil, 0)
	go send(far, (&amqpwire.ConnectionOpenOk{}).Append((&amqpwire.ConnectionTune{Heartbeat: 10}).Append(greeting, 0), 0))
	c, err := Open(near, Options{Peer: "it", Mechanisms: []string{"EXTERNAL", "PLAIN"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Abort)
	return c, far
}

func send(to net.Conn, frames []byte) { _, _ = to.Write(frames) }

func TestSilenceCanBeWaitedOutButNotMissingHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, broker := open(t)
		time.AfterFunc(15*time.Second, func() { send(broker, amqpwire.AppendHeartbeat(nil)) })
		began := time.Now()
		if _, err := c.Next(30 * time.Second); !errors.Is(err, ErrSilent) || time.Since(began) != 30*time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		if _, err := c.Next(0); err == nil || errors.Is(err, ErrSilent) || !strings.Contains(err.Error(), "no heartbeat has come for 20s") {
			t.Errorf("then: %v", err)
		}
	})
}

func TestAMessageThatHasBegunComesWholeHoweverSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, broker := open(t)
		properties, body := bytes.Repeat([]byte("p"), 2*frameMax), bytes.Repeat([]byte("b"), frameMax+1)
		frames := (&amqpwire.BasicDeliver{DeliveryTag: 7, Exchange: "x", RoutingKey: "k"}).Append(nil, theChannel)
		frames = amqpwire.AppendBody(amqpwire.AppendContentHeader(frames, theChannel, len(body), properties), theChannel, body, frameMax)
		go func() {
			send(broker, frames[:10])
			time.Sleep(5 * time.Second)
			send(broker, frames[10:])
		}()
		m, err := c.Next(time.Second)
		d, _ := m.(*Delivery)
		if d == nil || d.Tag != 7 || string(d.Exchange) != "x" || string(d.Key) != "k" || !bytes.Equal(d.Properties, properties) || !bytes.Equal(d.Body, body) {
			t.Errorf("got %T, %v", m, err)
		}
	})
}
