package forward

import (
	"context"
	"errors"
	"math"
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
//	credit    token | bytes taken since the last credit | total of deliveries allowed, which is none at first |
//	          whether they may be by position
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
	opConsume                            // token, and the subscription in JSON; returns index and term applied | a stream cursor's offset | whether it seeks a time
	opCancel                             // token; returns whether it was the last consumer
	opRefuses                            // a forwarded batch; returns whether a queue would refuse any of it
	opAwaitOutboxes                      //
	opHalt                               // token; no delivery follows the reply
	opFillIn                             // token, and deliveries; returns them with whole messages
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

// A wireDelivery is a delivery in a frame:
//
//	lane | position | returns | earlier | timeout | redelivered | form | route | properties | body
//
// The last three are behind their lengths. In the form byPosition, the size of the body takes their place.
type wireDelivery struct {
	at                      shard.Location
	returns, earlier        int
	timeout                 time.Duration
	redelivered             bool
	form                    form
	size                    int
	route, properties, body []byte
}

type form uint64

const (
	wholeMessage form = iota
	fromStream
	byPosition
)

func toWire(d *shard.Delivery) wireDelivery {
	w := wireDelivery{
		at: d.Location(), returns: d.Receipt.Returns(), earlier: d.Earlier, timeout: d.Timeout, redelivered: d.Redelivered,
		size: len(d.Body), route: d.Route, properties: d.Properties, body: d.Body,
	}
	if d.InStream {
		w.form = fromStream
	}
	return w
}

func (w *wireDelivery) append(b []byte) []byte {
	b = record.AppendUints(b, w.at.Lane, w.at.Position, uint64(w.returns), uint64(w.earlier), uint64(w.timeout.Milliseconds()), flag(w.redelivered), uint64(w.form))
	if w.form == byPosition {
		return record.AppendUint(b, uint64(w.size))
	}
	return record.AppendBytes(record.AppendBytes(record.AppendBytes(b, w.route), w.properties), w.body)
}

func (w *wireDelivery) read(fields *record.Reader) {
	w.at, w.returns = shard.Location{Lane: fields.Uint(), Position: fields.Uint()}, int(fields.Uint())
	w.earlier, w.timeout = int(fields.Uint()), time.Duration(fields.Uint())*time.Millisecond
	w.redelivered, w.form = fields.Bool(), form(fields.UpTo(int(byPosition)))
	if w.form == byPosition {
		w.route, w.properties, w.body, w.size = nil, nil, nil, fields.UpTo(math.MaxInt32)
	} else {
		w.route, w.properties, w.body = fields.Bytes(), fields.Bytes(), fields.Bytes()
		w.size = len(w.body)
	}
}

// describe fills in all of d but its Time.
func (w *wireDelivery) describe(proxy *shard.Consumer, d *shard.Delivery) {
	d.Earlier, d.Timeout, d.Redelivered, d.InStream, d.Offset = w.earlier, w.timeout, w.redelivered, w.form == fromStream, w.at.Position
	d.Route, d.Properties, d.Body = w.route, w.properties, w.body
	d.Receipt = proxy.ProxyReceipt(w.at, w.size, w.returns)
}

// cost is how many bytes a delivery counts for against deliveryWindow.
func cost(d *shard.Delivery) int { return 32 + len(d.Route) + len(d.Properties) + len(d.Body) }
