package blackbox

import (
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func TestEachPublishIsConfirmedOnceAndAfterItsReturn(t *testing.T) {
	t.Parallel()
	const rounds = 50
	ch, s, absent := connect(t), open(t), uniqueName()
	keys := []string{ch.queue(durable, ""), absent, ch.queue(transient, ""), ch.queue(quorum, "")}
	modes := [][]byte{{0x10, 0, 2}, {0x10, 0, 1}, noProperties}
	total := rounds * len(keys)

	s.write(s.message(1, keys[0], noProperties, []byte("unnumbered")))
	s.call(1, &amqpwire.ConfirmSelect{})
	var frames [][]byte
	for n := 1; n <= total; n++ {
		frames = append(frames, s.message(1, keys[n%len(keys)], modes[n%len(modes)], []byte(strconv.Itoa(n))))
	}
	s.write(frames...)

	confirmed, returned := map[int]bool{}, map[int]bool{}
	for len(confirmed) < total {
		switch m := expect[amqpwire.Method](s, 1).(type) {
		case *amqpwire.BasicReturn:
			_, body := s.content()
			n, err := strconv.Atoi(string(body))
			must(t, err)
			equal(t, "confirmed ahead of its return", confirmed[n], false)
			returned[n] = true
		case *amqpwire.BasicAck:
			n := int(m.DeliveryTag)
			if n < 1 || n > total || confirmed[n] {
				t.Fatalf("%+v confirms no outstanding publish", m)
			}
			confirmed[n] = true
			for earlier := 1; m.Multiple && earlier < n; earlier++ {
				confirmed[earlier] = true
			}
		default:
			t.Fatalf("got %v %+v", m.ID(), m)
		}
	}
	s.sync(1)
	equal(t, "returns", len(returned), rounds)
	ch.expectReady(keys[0], rounds+1)
	ch.expectReady(keys[2], rounds)
	ch.expectReady(keys[3], rounds)
}

func TestConfirmNumbersBelongToTheChannel(t *testing.T) {
	t.Parallel()
	s, queue := open(t), connect(t).queue(durable, "")
	publish := func(channel uint16, number uint64) {
		t.Helper()
		s.call(channel, &amqpwire.ConfirmSelect{}) // selecting again restarts nothing
		s.write(s.message(channel, queue, noProperties, nil))
		equal(t, "confirm number", expect[*amqpwire.BasicAck](s, channel).DeliveryTag, number)
	}
	s.call(2, &amqpwire.ChannelOpen{})
	publish(1, 1)
	publish(2, 1)
	publish(1, 2)
	s.call(1, closeChannel())
	s.call(1, &amqpwire.ChannelOpen{})
	publish(1, 1)
}

func TestConfirmedMessageIsThereForOthersAtOnce(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		publisher, reader := connect(t), connect(t)
		queue := publisher.queue(k, "")
		for n := range 20 {
			publisher.put(queue, strconv.Itoa(n))
			got, _, err := reader.Get(queue, true)
			must(t, err)
			equal(t, "body", string(got.Body), strconv.Itoa(n))
		}
	})
}

func TestConnectionReadsItsOwnUnconfirmedWrites(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		onlyUsagi(t, "RabbitMQ promises no order between a connection's channels")
		reader := connect(t)
		publisher, queue := reader.unconfirmed(), reader.queue(k, "")
		for n := range 20 {
			publisher.put(queue, "counted")
			equal(t, "count", reader.inspect(queue).Messages, 1)
			publisher.put(queue, strconv.Itoa(n))
			for _, want := range []string{"counted", strconv.Itoa(n)} {
				got, _, err := reader.Get(queue, true)
				must(t, err)
				equal(t, "body", string(got.Body), want)
			}
		}
	})
}

func TestConfirmComesAheadOfCloseOk(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ drops the confirms of a closing channel")
	queue := connect(t).queue(quorum, "")
	s := open(t)
	for range 200 {
		s.call(2, &amqpwire.ChannelOpen{})
		s.call(2, &amqpwire.ConfirmSelect{})
		s.write(s.message(2, queue, []byte{0, 0}, []byte("m")), method(2, &amqpwire.ChannelClose{}))
		expect[*amqpwire.BasicAck](s, 2)
		expect[*amqpwire.ChannelCloseOk](s, 2)
	}
}
