package forward

import (
	"reflect"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func FuzzFrames(f *testing.F) {
	f.Add((&request{operation: opConsume, queue: 300, data: []byte("{}")}).frame(1)[1:])
	f.Add(replyFrame(1, nil, shard.ErrNoQueue)[2:])
	proxy := shard.Proxy(1, 2, shard.Subscription{}, nil, nil)
	f.Add(appendDelivery(nil, &shard.Delivery{Receipt: proxy.ProxyReceipt(shard.Location{}, 4, 1), Route: []byte("\x00\x01k"), Properties: []byte{0, 0}, Body: []byte("body")}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		fields := record.NewReader(frame)
		id, r := readRequest(&fields)
		again := record.NewReader(r.frame(id)[1:])
		if sameID, same := readRequest(&again); fields.Done() == nil && (sameID != id || !reflect.DeepEqual(same, r)) {
			t.Fatalf("%+v comes back as %+v", r, same)
		}

		fields = record.NewReader(frame)
		code := readError(&fields)
		again = record.NewReader(replyFrame(0, nil, code)[2:])
		if same := readError(&again); !reflect.DeepEqual(same, code) {
			t.Fatalf("%v comes back as %v", code, same)
		}

		var d, same shard.Delivery
		fields = record.NewReader(frame)
		readDelivery(&fields, proxy, &d)
		again = record.NewReader(appendDelivery(nil, &d))
		readDelivery(&again, proxy, &same)
		if again.Done() != nil || same.Location() != d.Location() || cost(&same) != cost(&d) || cost(&d) > 32+len(frame) {
			t.Fatalf("%+v comes back as %+v", d, same)
		}
	})
}
