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
	f.Add((&wireDelivery{returns: 1, route: []byte("\x00\x01k"), properties: []byte{0, 0}, body: []byte("body")}).append(nil))
	f.Add((&wireDelivery{at: shard.Location{Lane: 2, Position: 300}, form: byPosition, size: 1024}).append(nil))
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

		var d, same wireDelivery
		fields = record.NewReader(frame)
		d.read(&fields)
		again = record.NewReader(d.append(nil))
		same.read(&again)
		if again.Done() != nil || same.at != d.at || same.size != d.size || len(d.route)+len(d.properties)+len(d.body) > len(frame) {
			t.Fatalf("%+v comes back as %+v", d, same)
		}
	})
}
