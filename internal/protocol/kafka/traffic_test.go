package kafka

import "testing"

func TestRecordsCountAsTrafficOfTheirTopicsExchange(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	l.produce("t", batchOf(nil, "a", "b", "c"), 0, nil)
	l.call(produceRequest("t", 1, batchOf(nil, "to no partition")))
	x, _ := s.broker.Catalog().Exchange("/", "t")
	if in, out := x.Traffic.In.Load(), x.Traffic.Out.Load(); in != 3 || out != 3 {
		t.Errorf("%d have gone in and %d out", in, out)
	}
}
