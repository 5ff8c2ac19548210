package forward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A frame is a kind and its fields, which are varints unless they say otherwise. To the leader go:
//
//	open      shard | source
//	ship      number | answered, and then a frame that is the shipment
//	request   id | verb | revision of the catalog | queue | two numbers | bytes ...
//	credit    loan | bytes that have been taken | the most deliveries in all, which is none at first
//
// and from it:
//
//	open
//	answer    number | token of a refused message ...
//	reply     id | fault | what the verb gives, or the text of an unlisted fault ...
//	deliver   loan | delivery ...
//	deleted   loan
//	evicted   loan
const (
	kindOpen = iota + 1
	kindShip
	kindRequest
	kindCredit
	kindAnswer
	kindReply
	kindDeliver
	kindDeleted
	kindEvicted
)

const service = "relay"

func frameOf(fields ...uint64) []byte { return record.AppendUints(make([]byte, 0, 32), fields...) }

type verb uint64

// The verbs, with their two numbers and what they give.
const (
	verbCount         verb = iota + 1 // gives ready | held | consumers | bytes
	verbPurge                         // gives messages
	verbClose                         // if unused, if empty; gives messages
	verbFinishMoves                   //
	verbGet                           // loan, auto-ack; gives nothing, or remaining | delivery
	verbConsume                       // loan, with the subscription in JSON; gives the cursor's offset | time
	verbCancel                        // loan; gives whether it was the last
	verbRefuses                       // with a shipment; gives whether a queue would
	verbAwaitOutboxes                 //
	verbHalt                          // loan; no delivery follows the reply
)

type request struct {
	verb            verb
	revision, queue uint64
	first, second   uint64
	data            []byte
}

func (r *request) frame(id uint64) []byte {
	return append(frameOf(kindRequest, id, uint64(r.verb), r.revision, r.queue, r.first, r.second), r.data...)
}

func readRequest(fields *record.Reader) (id uint64, _ request) {
	return fields.Uint(), request{verb(fields.Uint()), fields.Uint(), fields.Uint(), fields.Uint(), fields.Uint(), fields.Take(fields.Len())}
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// faults are the errors that keep their identity, by number. The next number is for any other.
var faults = []error{nil, shard.ErrElsewhere, shard.ErrNoQueue, shard.ErrInUse, shard.ErrNotEmpty, shard.ErrExclusive, shard.ErrStream}

func replyFrame(id uint64, given []byte, err error) []byte {
	if errors.Is(err, shard.ErrStopped) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = shard.ErrElsewhere
	}
	fault := slices.IndexFunc(faults, func(listed error) bool { return errors.Is(err, listed) })
	if fault < 0 {
		fault, given = len(faults), []byte(err.Error())
	}
	return append(frameOf(kindReply, id, uint64(fault)), given...)
}

func readFault(fields *record.Reader) error {
	if fault := fields.UpTo(len(faults)); fault < len(faults) {
		return faults[fault]
	}
	return errors.New(string(fields.Take(fields.Len())))
}

// A delivery is
//
//	lane | position | returns | earlier | timeout | redelivered | in a stream | route | properties | body
//
// with the last three behind their lengths.
func appendDelivery(b []byte, d *shard.Delivery) []byte {
	spot := d.Location()
	b = record.AppendUints(b, spot.Lane, spot.Position, uint64(d.Receipt.Returns()), uint64(d.Earlier), uint64(d.Timeout.Milliseconds()),
		flag(d.Redelivered), flag(d.InStream))
	return record.AppendBytes(record.AppendBytes(record.AppendBytes(b, d.Route), d.Properties), d.Body)
}

// readDelivery fills in all but the time.
func readDelivery(fields *record.Reader, proxy *shard.Consumer, d *shard.Delivery) {
	spot, returns := shard.Location{Lane: fields.Uint(), Position: fields.Uint()}, int(fields.Uint())
	d.Earlier, d.Timeout = int(fields.Uint()), time.Duration(fields.Uint())*time.Millisecond
	d.Redelivered, d.InStream, d.Offset = fields.Bool(), fields.Bool(), spot.Position
	d.Route, d.Properties, d.Body = fields.Bytes(), fields.Bytes(), fields.Bytes()
	d.Receipt = proxy.ProxyReceipt(spot, len(d.Body), returns)
}

// cost is what a delivery takes of its consumer's window.
func cost(d *shard.Delivery) int { return 32 + len(d.Route) + len(d.Properties) + len(d.Body) }
