package amqp091

import (
	"log/slog"
	"math"
	"net"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A testServer is a server in virtual time, whose clients come by pipes.
type testServer struct {
	*Server
	t *testing.T
}

func (s testServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func withServer(t *testing.T, test func(testServer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		b, err := broker.Open(broker.Options{
			FS: crashfs.New(), DataDir: "/data", Logger: logger, MemoryWatermark: 1 << 40, Sizes: broker.Sizes{Segment: 1 << 20, Reserve: 1},
		})
		s := testServer{t: t}
		s.must(err)
		defer b.Close()
		s.Server = NewServer(b, DefaultOptions(logger, "test"))
		defer s.Close()
		test(s)
	})
}

func (s testServer) pipe() net.Conn {
	ours, theirs := net.Pipe()
	s.Adopt(theirs, catalog.InternalUser(broker.DefaultUser))
	return ours
}

func (s testServer) channel() *amqp.Channel {
	conn, err := amqp.Open(s.pipe(), amqp.Config{SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, Vhost: "/"})
	s.must(err)
	ch, err := conn.Channel()
	s.must(err)
	return ch
}

// deaf logs in without heartbeats, sends some frames, and reads nothing.
func (s testServer) deaf(frames []byte) net.Conn {
	opening := (&amqpwire.ConnectionStartOk{Mechanism: auth.External}).Append([]byte(amqpwire.ProtocolHeader), 0)
	opening = (&amqpwire.ConnectionOpen{VirtualHost: "/"}).Append((&amqpwire.ConnectionTuneOk{}).Append(opening, 0), 0)
	socket := s.pipe()
	_, err := socket.Write(append((&amqpwire.ChannelOpen{}).Append(opening, 1), frames...))
	s.must(err)
	synctest.Wait()
	return socket
}

func TestABlockedClientWithoutHeartbeatsIsNoticedWhenItGoes(t *testing.T) {
	withServer(t, func(s testServer) {
		s.broker.Alarms().SetDiskFreeLimit(math.MaxInt64)
		socket := s.deaf((&amqpwire.BasicPublish{}).Append((&amqpwire.QueueDeclare{Queue: "own", Exclusive: true}).Append(nil, 1), 1))
		go func() {
			for buffer, err := make([]byte, 4096), error(nil); err == nil; {
				_, err = socket.Read(buffer)
			}
		}()
		const probeEvery = 5 * time.Second
		time.Sleep(3 * probeEvery)
		if len(s.broker.Catalog().Queues()) != 1 {
			t.Error("a client that was still there lost its queue")
		}
		socket.Close()
		time.Sleep(probeEvery + time.Second)
		if len(s.broker.Catalog().Queues()) != 0 {
			t.Error("its exclusive queue has outlived it")
		}
	})
}

func TestAClientThatReadsNothingKeepsItsRoomOnlyForAWhile(t *testing.T) {
	takes := map[amqpwire.Method]func(s testServer, queue string) amqp.Delivery{
		&amqpwire.BasicConsume{Queue: "unread"}: func(s testServer, queue string) amqp.Delivery {
			deliveries, err := s.channel().Consume(queue, "", true, false, false, false, nil)
			s.must(err)
			return <-deliveries
		},
		&amqpwire.BasicGet{Queue: "unread"}: func(s testServer, queue string) amqp.Delivery {
			d, _, err := s.channel().Get(queue, true)
			s.must(err)
			return d
		},
	}
	for asking, take := range takes {
		withServer(t, func(s testServer) {
			ch := s.channel()
			for _, queue := range []string{"unread", "read"} {
				_, err := ch.QueueDeclare(queue, false, false, false, false, nil)
				s.must(err)
				s.must(ch.Publish("", queue, false, false, amqp.Publishing{Body: make([]byte, bufferquota.Bulk)}))
			}
			synctest.Wait()
			s.broker.BufferQuota().Try(1, bufferquota.Holder{Timeout: math.MaxInt64}).Resize(1<<40/8 - 1) // all but a byte of its share
			s.deaf(asking.Append(nil, 1))
			began := time.Now()
			take(s, "read")
			if time.Since(began).Truncate(2*time.Second) != bufferquota.BulkTimeout {
				t.Errorf("%v: the room came free after %v", asking.ID(), time.Since(began))
			}
			began = time.Now()
			if d := take(s, "unread"); !d.Redelivered || time.Since(began) > time.Second {
				t.Errorf("%v: the unread message came after %v, with redelivered=%v", asking.ID(), time.Since(began), d.Redelivered)
			}
		})
	}
}

func TestASmallTransactionDoesNotSufferForAHoard(t *testing.T) {
	withServer(t, func(s testServer) {
		hoarder, err := s.broker.Connect(catalog.InternalUser(broker.DefaultUser), broker.DefaultVhost, func() {})
		s.must(err)
		s.must(hoarder.Hold(1<<39, 1<<39))
		for size, refused := range map[int]bool{200 << 10: false, 2 << 20: true} {
			ch := s.channel()
			s.must(ch.Tx())
			_ = ch.Publish("", "nowhere", false, false, amqp.Publishing{Body: make([]byte, size)}) // the commit tells
			if err := ch.TxCommit(); (err != nil) != refused {
				t.Errorf("a commit of %d bytes gave %v", size, err)
			}
		}
	})
}
