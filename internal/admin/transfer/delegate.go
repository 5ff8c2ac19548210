package transfer

import (
	"context"
	"errors"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Only a queue's leader can withdraw its messages, so any other node delegates a transfer to it, on a link of its
// own. The first frame to the leader is a request, and any other asks it to stop. Each that comes back is a
// progressFrame. Both are JSON.
const transferService = "transfer"

// PeerCalls are what a node must serve for the transfers that begin on others.
var PeerCalls = []broker.PeerCall{broker.NewPeerService(transferService, serveTransfer)}

// A request is carried out with its user's permissions, as they are from block to block.
type request struct {
	Principal catalog.Principal
	Vhost     string
	Queue     []byte // its name, which may not be text
	Delays    bool   // the name is that of an x-delayed-message exchange
	Revision  uint64
	Action    Action
	Chosen    apitypes.Selection
}

type progressFrame struct {
	Report apitypes.Transfer
	// Elsewhere says that nothing was begun, since the node does not serve the queue.
	Elsewhere bool
	// Refusal is the kind of the report's error, or zero for a fault.
	Refusal refusal.Kind
}

// delegate is Run for a queue that another node serves.
func (t *Transfer) delegate(ctx context.Context, progress func(apitypes.Transfer)) (apitypes.Transfer, error) {
	b, last := t.Broker(), progressFrame{Report: t.summary()}
	err := b.AtLeader(t.from, func(leading context.Context, node uint64) error {
		link, err := b.Cluster().Mesh().Open(leading, node, transferService)
		if err != nil {
			return shard.ErrElsewhere
		}
		defer link.Close()
		broker.SendJSON(link, request{t.Principal(), t.Vhost(), []byte(t.from.Name), t.from.Delays, b.Catalog().Revision(), t.action, t.chosen})
		defer context.AfterFunc(ctx, func() { link.Send([]byte("stop")) })()
		for {
			var next progressFrame
			switch err := broker.ReceiveJSON(link, &next); {
			case err != nil:
				return refusal.New(refusal.Unavailable, "node %s was lost while at work on it, so more messages may have gone than are counted",
					b.Cluster().Layout().NameOf(node))
			case next.Elsewhere:
				return shard.ErrElsewhere
			}
			last = next
			if last.Report.Done {
				return nil
			}
			progress(last.Report)
		}
	})
	switch {
	case err != nil:
		return finished(last.Report, broker.QueueError(t.from, err))
	case last.Refusal != 0:
		return last.Report, refusal.New(last.Refusal, "%s", last.Report.Error)
	case last.Report.Error != "":
		return last.Report, errors.New(last.Report.Error)
	}
	return last.Report, nil
}

// serveTransfer is the leader's end. The transfer stops if the link breaks.
func serveTransfer(b *broker.Broker, link *peernet.Link) {
	var r request
	if broker.ReceiveJSON(link, &r) != nil {
		return
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	go func() {
		_, _ = link.Receive()
		stop()
	}()
	report := apitypes.Transfer{DryRun: r.Chosen.DryRun, Targets: []apitypes.Share{}, Skipped: []apitypes.Share{}}
	t, err := planFor(ctx, b, &r)
	switch {
	case errors.Is(err, shard.ErrElsewhere):
		broker.SendJSON(link, progressFrame{Elsewhere: true})
		return
	case err != nil:
		report, err = finished(report, err)
	default:
		report, err = t.Run(ctx, func(soFar apitypes.Transfer) { broker.SendJSON(link, progressFrame{Report: soFar}) })
	}
	last := progressFrame{Report: report}
	if refused, is := errors.AsType[*refusal.Error](err); is {
		last.Refusal = refused.Kind
	} else if err != nil && b.Context().Err() != nil {
		last.Refusal, last.Report.Error = refusal.Unavailable, "node "+b.Options().Name+" was stopped while at work on the queue"
	}
	broker.SendJSON(link, last)
}

func planFor(ctx context.Context, b *broker.Broker, r *request) (*Transfer, error) {
	if b.CatchUp(ctx, r.Revision) != nil {
		return nil, shard.ErrElsewhere
	}
	c, err := b.Connect(r.Principal, r.Vhost, func() {})
	if err != nil {
		return nil, err
	}
	var t *Transfer
	if r.Delays {
		t, err = PlanDelayedDeletion(c, string(r.Queue), r.Chosen)
	} else {
		t, err = Plan(c, r.Action, string(r.Queue), r.Chosen)
	}
	if err == nil && t.scan == nil {
		err = shard.ErrElsewhere
	}
	return t, err
}
