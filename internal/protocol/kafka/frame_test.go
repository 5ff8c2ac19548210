package kafka

import (
	"runtime/metrics"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func FuzzRequest(f *testing.F) {
	frameOf := func(r kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, r, 7)[4:] }
	for key, kind := range kinds {
		for _, version := range []int16{0, kind.newest} {
			r := key.Request()
			r.SetVersion(version)
			f.Add(frameOf(r))
		}
	}
	f.Add(frameOf(&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: make([]kmsg.ProduceRequestTopicPartition, 2)}}}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		before := allocated()
		r, err := decode(frame)
		if taken := allocated() - before; taken > 4<<20+1024*uint64(len(frame)) { // the count lags, by some spans
			t.Fatalf("%d bytes took %d to decode", len(frame), taken)
		}
		if err != nil || r.GetVersion() > r.kind.newest {
			return
		}
		if again, err := decode(frameOf(r.Request)); err != nil || again.Key() != r.Key() || again.GetVersion() != r.GetVersion() {
			t.Fatalf("%+v comes back as %+v, %v", r.Request, again.Request, err)
		}
	})
}
