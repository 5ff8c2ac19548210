package kafka

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
)

// fillQuota fills the share for reservations of a size. It closes wanted when somebody asks for room there.
func (s *testNode) fillQuota(size int) (reservation *bufferquota.Reservation, wanted <-chan struct{}) {
	evictions := make(chan struct{}, 100)
	reservation = s.broker.BufferQuota().Try(size, bufferquota.Holder{Evict: func() { evictions <- struct{}{} }})
	reservation.Resize(math.MaxInt64 / 2)
	return reservation, evictions
}

// awaitNoReservations waits until a share is empty, which is when a reservation of all but a byte of it leaves room.
func (s *testNode) awaitNoReservations(size, assignment int) {
	s.Helper()
	patient := bufferquota.Holder{Timeout: math.MaxInt64}
	most := s.broker.BufferQuota().Try(size, patient)
	most.Resize(assignment - 1)
	last, err := s.broker.BufferQuota().Await(s.ctx, size, patient)
	must(s, err)
	last.Release()
	most.Release()
}

func TestALargeRequestWaitsForRoomAndGivesItBack(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	hoard, wanted := s.fillQuota(1)
	s.dial().produce("t", batchOf(nil, "petty"), 0, nil)
	l, r := s.dial(), produceRequest("t", 0, batchOf(nil, strings.Repeat("x", bufferquota.Small)))
	l.send(r)
	select {
	case <-wanted:
	case <-time.After(patience):
		t.Fatal("it claimed nothing")
	}
	s.dial().produce("t", batchOf(nil, "petty"), 1, nil)
	hoard.Release()
	if offset, err := outcomeOf(l.receive(r.ResponseKind())); offset != 2 || err != nil {
		t.Errorf("it was stored at %d: %v", offset, err)
	}
	broken := s.dial()
	_, err := broken.Write(kmsg.NewRequestFormatter().AppendRequest(nil, r, 1)[:bufferquota.Small/2])
	must(t, err)
	broken.Close()
	s.awaitNoReservations(1, math.MaxInt64/8)
}

func TestAFetchBringsLessWhileMemoryIsShort(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l, r := s.dial(), fetchRequest("t", 0)
	for offset := range int64(5) {
		l.produce("t", batchOf(nil, strings.Repeat("x", smallFetch*2/5)), offset, nil)
	}
	brings := func(want int) {
		t.Helper()
		if got := strings.Count(fetched(r, l.call(r)), ":"); got != want {
			t.Errorf("%d records came, not %d", got, want)
		}
	}
	hoard, _ := s.fillQuota(2 * maxFetched)
	brings(2)
	hoard.Release()
	brings(5)
	s.awaitNoReservations(1, math.MaxInt64/8)
	s.awaitNoReservations(2*maxFetched, math.MaxInt64/4)
}
