package bench

import (
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A tally is a sender whose broker confirms 300 messages whenever it is waited for.
type tally struct {
	sent, confirmed, mostUnconfirmed uint64
}

func (s *tally) send(_, count uint64) error {
	s.sent += count
	s.mostUnconfirmed = max(s.mostUnconfirmed, s.sent-s.confirmed)
	return nil
}

func (s *tally) awaitConfirms(confirms *amqpclient.Confirms) error {
	s.confirmed = min(s.sent, s.confirmed+300)
	return confirms.Confirm(s.confirmed, true)
}

func (*tally) close() error { return nil }

func TestAFillSendsExactlyItsMessagesWithinItsWindow(t *testing.T) {
	var broker tally
	wantError(t, newProducer(&broker, backlogLoad, nil).run(t.Context(), publishGoal{messages: 12_345}), "")
	if want := (tally{sent: 12_345, confirmed: 12_345, mostUnconfirmed: 1000}); broker != want {
		t.Errorf("got %+v, want %+v", broker, want)
	}
}

func TestAtMostTenThousandAreInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broker tally
		f := newInFlightWindow()
		f.begin()
		go func() {
			wantError(t, newProducer(&broker, load{size: 16}, f).run(t.Context(), publishGoal{messages: 15_000}), "")
		}()
		for _, step := range []struct{ consumed, sent uint64 }{{0, 10_000}, {2500, 12_500}, {12_500, 15_000}} {
			done := f.advance(step.consumed)
			synctest.Wait()
			if done || broker.sent != step.sent {
				t.Errorf("with %d consumed: sent %d, done %v; want %d sent", step.consumed, broker.sent, done, step.sent)
			}
		}
		if !f.advance(15_000) {
			t.Error("the consumer was not told that it has them all")
		}
	})
}

func TestAnythingButAConfirmFailsTheProducer(t *testing.T) {
	for want, frames := range map[string][]byte{
		"nacked publish 1":      (&amqpwire.BasicNack{DeliveryTag: 1}).Append(nil, 1),
		"returned a message":    (&amqpwire.BasicReturn{ReplyCode: amqpwire.NoRoute}).Append(nil, 1),
		"but only 1 were sent":  (&amqpwire.BasicAck{DeliveryTag: 2}).Append(nil, 1),
		`said 403 "not for you`: (&amqpwire.ChannelClose{ReplyCode: amqpwire.AccessRefused, ReplyText: "not for you"}).Append(nil, 1),
		"stalled":               nil,
	} {
		s := newPublisher(newScript(frames, smallBuffer).connect(t, smallBuffer), directTopology(quorumQueue, 1), 1024, 0)
		wantError(t, newProducer(s, singleLoad, nil).run(t.Context(), publishGoal{messages: 1}), want)
	}
}
