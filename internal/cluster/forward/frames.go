package forward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A frame is a kind and its fields, which are varints unless they say otherwise. A token names a remote subscription
// or a get. To the leader go:
//
//	open      shard | source
//	batch     number | highest number confirmed, and then a frame that is the forwarded batch
//	request   id | operation | revision of the catalog | queue | two arguments | bytes ...
//	credit    token | bytes taken since the last credit | total of deliveries allowed, which is none at first
//
// and from it:
//
//	open
//	confirm   number | token of a refused message ...
//	reply     id | error code | the operation's result, or the text of an error that has no code ...
//	deliver   token | delivery ...
//	deleted   token
//	evicted   token
const (
	kindOpen = iota + 1
	kindBatch
	kindRequest
	kindCredit
	kindConfirm
	kindReply
	kindDeliver
	kindDeleted
	kindEvicted
)

const service = "forward"

func frameOf(fields ...uint64) []byte { return record.AppendUints(make([]byte, 0, 32), fields...) }

type operation uint64

// The operations, each with its arguments and its result.
const (
	opCount         operation = iota + 1 // returns ready | held | consumers | bytes
	opPurge                              // returns messages
	opClose                              // if unused, if empty; returns messages | whether a remnant is left
	opFinishMoves                        //
	opGet                                // token, auto-ack; returns nothing, or remaining | delivery
	opConsume                            // token, and the subscription in JSON; returns a stream cursor's offset | whether it seeks a time
	opCancel                             // token; returns whether it was the last consumer
	opRefuses                            // a forwarded batch; returns whether a queue would refuse any of it
	opAwaitOutboxes                      //
	opHalt                               // token; no delivery follows the reply
)

type request struct {
	operation       operation
	revision, queue uint64
	first, second   uint64
	data            []byte
}

func (r *request) frame(id uint64) []byte {
	return append(frameOf(kindRequest, id, uint64(r.operation), r.revision, r.queue, r.first, r.second), r.data...)
}

func readRequest(fields *record.Reader) (id uint64, _ request) {
	return fields.Uint(), request{operation(fields.Uint()), fields.Uint(), fields.Uint(), fields.Uint(), fields.Uint(), fields.Take(fields.Len())}
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// knownErrors cross a link as their indexes, and so still match with errors.Is. The next code is for any other error.
var knownErrors = []error{nil, shard.ErrElsewhere, shard.ErrNoQueue, shard.ErrInUse, shard.ErrNotEmpty, shard.ErrExclusive, shard.ErrStream}

func replyFrame(id uint64, result []byte, err error) []byte {
	if errors.Is(err, shard.ErrStopped) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = shard.ErrElsewhere
	}
	code := slices.IndexFunc(knownErrors, func(listed error) bool { return errors.Is(err, listed) })
	if code < 0 {
		code, result = len(knownErrors), []byte(err.Error())
	}
	return append(frameOf(kindReply, id, uint64(code)), result...)
}

func readError(fields *record.Reader) error {
	if code := fields.UpTo(len(knownErrors)); code < len(knownErrors) {
		return knownErrors[code]
	}
	return errors.New(string(fields.Take(fields.Len())))
}

// A delivery is
//
//	lane | position | returns | earlier | timeout | redelivered | in a stream | route | properties | body
//
// with the last three behind their lengths.
func appendDelivery(b []byte, d *shard.Delivery) []byte {
	location := d.Location()
	b = record.AppendUints(b, location.Lane, location.Position, uint64(d.Receipt.Returns()), uint64(d.Earlier), uint64(d.Timeout.Milliseconds()),
		flag(d.Redelivered), flag(d.InStream))
	return record.AppendBytes(record.AppendBytes(record.AppendBytes(b, d.Route), d.Properties), d.Body)
}

// readDelivery fills in all of d but its Time.
func readDelivery(fields *record.Reader, proxy *shard.Consumer, d *shard.Delivery) {
	location, returns := shard.Location{Lane: fields.Uint(), Position: fields.Uint()}, int(fields.Uint())
	d.Earlier, d.Timeout = int(fields.Uint()), time.Duration(fields.Uint())*time.Millisecond
	d.Redelivered, d.InStream, d.Offset = fields.Bool(), fields.Bool(), location.Position
	d.Route, d.Properties, d.Body = fields.Bytes(), fields.Bytes(), fields.Bytes()
	d.Receipt = proxy.ProxyReceipt(location, len(d.Body), returns)
}

// cost is how many bytes a delivery counts for against deliveryWindow.
func cost(d *shard.Delivery) int { return 32 + len(d.Route) + len(d.Properties) + len(d.Body) }
