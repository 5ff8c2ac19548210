package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestNoBatchOvertakesAProducersFirstThatWasRefused(t *testing.T) {
	for name, refuseFirst := range map[string]func(l rawClient){
		"in an alarm": func(l rawClient) {
			l.topic("t", 1)
			l.broker.Alarms().SetMemoryWatermark(1)
			r := produceRequest("t", 0, numbered(1, 0, "a"))
			r.TimeoutMillis = 1
			_, err := outcomeOf(l.call(r))
			refuses(t, "the first", err, kerr.RequestTimedOut)
			l.broker.Alarms().SetMemoryWatermark(1 << 60)
		},
		"for its checksum": func(l rawClient) {
			l.topic("t", 1)
			damaged := numbered(1, 0, "a")
			damaged[len(damaged)-2]++
			l.produce("t", damaged, -1, kerr.CorruptMessage)
		},
		"before there is a topic": func(l rawClient) {
			l.produce("t", numbered(1, 0, "a"), -1, kerr.UnknownTopicOrPartition)
			l.topic("t", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			l := s.dial()
			refuseFirst(l)
			l.send(produceRequest("t", 0, numbered(1, 1, "b")))
			l.isHungUp()
			l = s.dial()
			l.produce("t", numbered(1, 0, "a"), 0, nil)
			l.produce("t", numbered(1, 1, "b"), 1, nil)
			l.fetch(fetchRequest("t", 0), "0:a 1:b")
		})
	}
}
