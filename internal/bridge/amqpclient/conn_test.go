package amqpclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// open returns a connection whose heartbeat is 10 s, and the socket of a broker that ignores what it is sent.
func open(t *testing.T) (*Conn, net.Conn) {
	client, broker := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, broker) }()
	greeting := (&amqpwire.ConnectionStart{Mechanisms: "PLAIN"}).Append(nil, 0)
	go send(broker, (&amqpwire.ConnectionOpenOk{}).Append((&amqpwire.ConnectionTune{Heartbeat: 10}).Append(greeting, 0), 0))
	c, err := Open(t.Context(), client, Options{Peer: "it", Mechanisms: []string{"EXTERNAL", "PLAIN"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Abort)
	return c, broker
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
		frames := (&amqpwire.BasicDeliver{DeliveryTag: 7, Exchange: "x", RoutingKey: "k"}).Append(nil, mainChannel)
		frames = amqpwire.AppendBody(amqpwire.AppendContentHeader(frames, mainChannel, len(body), properties), mainChannel, body, frameMax)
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

func TestOpeningEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, broker := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, broker) }() // until Open closes the socket
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, err := Open(ctx, client, Options{}); !errors.Is(err, ErrNotAMQP) || time.Since(began) != time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestEachFrameVisitsAllThatAreWholeAndTimesOutWithinOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, broker := open(t)
		var frames []byte
		for channel := range uint16(4) {
			frames = (&amqpwire.BasicAck{}).Append(amqpwire.AppendHeartbeat(frames), channel+1)
		}
		go send(broker, frames[:len(frames)-1])
		var channels []uint16
		visit := func(frame amqpwire.Frame) error {
			channels = append(channels, frame.Channel)
			return nil
		}
		if err := c.EachFrame(time.Second, visit); err != nil || !slices.Equal(channels, []uint16{1, 2, 3}) {
			t.Errorf("visited channels %v: %v", channels, err)
		}
		if err := c.EachFrame(time.Second, visit); !errors.Is(err, ErrSilent) {
			t.Errorf("then: %v", err)
		}
	})
}

func TestStopListeningSaysWhetherTheBrokerTookEverythingIn(t *testing.T) {
	for _, c := range []struct {
		last amqpwire.Method
		want string
	}{
		{&amqpwire.ChannelCloseOk{}, "<nil>"},
		{&amqpwire.ChannelClose{ReplyText: "no"}, "it says no"},
		{&amqpwire.BasicAck{}, "it has stopped answering"},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, broker := open(t)
			conn.Incoming(0) // which nobody reads
			go send(broker, c.last.Append((&amqpwire.BasicAck{}).Append(nil, mainChannel), mainChannel))
			if err := conn.StopListening(time.Second); fmt.Sprint(err) != c.want {
				t.Errorf("after %v: %v", c.last.ID(), err)
			}
		})
	}
}
