package broker

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Only a queue's leader can withdraw its messages, so any other node hands a transfer over, on a link of its
// own. The first frame to the leader is a mandate, and any other asks it to stop. Those that come back are
// bulletins. Both are JSON.
const transferService = "transfer"

// A mandate is carried out with its user's permissions, as they are from block to block.
type mandate struct {
	Principal catalog.Principal
	Vhost     string
	Queue     []byte // its name, which may not be text
	Delays    bool   // the name is that of an x-delayed-message exchange
	Revision  uint64
	Action    Action
	Chosen    apitypes.Selection
}

type bulletin struct {
	Report apitypes.Transfer
	// Elsewhere says that nothing was begun, since the node does not serve the queue.
	Elsewhere bool
	// Refusal is the kind of the report's error, or zero for a fault.
	Refusal refusal.Kind
}

// delegate is Run for a queue that another node serves.
func (t *Transfer) delegate(ctx context.Context, progress func(apitypes.Transfer)) (apitypes.Transfer, error) {
	b, last := t.broker, bulletin{Report: t.summary()}
	err := b.AtLeader(t.from, func(lasts context.Context, node uint64) error {
		link, err := b.cluster.Mesh().Open(lasts, node, transferService)
		if err != nil {
			return shard.ErrElsewhere
		}
		defer link.Close()
		sendJSON(link, mandate{t.Principal(), t.Vhost(), []byte(t.from.Name), t.from.Delays, b.catalog.Revision(), t.action, t.chosen})
		defer context.AfterFunc(ctx, func() { link.Send([]byte("stop")) })()
		for {
			var next bulletin
			switch err := receiveJSON(link, &next); {
			case err != nil:
				return refusal.New(refusal.Unavailable, "node %s was lost while at work on it, so more messages may have gone than are counted",
					b.cluster.Layout().NameOf(node))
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
		return concluded(last.Report, explain(t.from, err))
	case last.Refusal != 0:
		return last.Report, refusal.New(last.Refusal, "%s", last.Report.Error)
	case last.Report.Error != "":
		return last.Report, errors.New(last.Report.Error)
	}
	return last.Report, nil
}

// serveTransfer is the leader's end. The transfer stops if the link breaks.
func (b *Broker) serveTransfer(link *peernet.Link) {
	var m mandate
	if receiveJSON(link, &m) != nil {
		return
	}
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	go func() {
		_, _ = link.Receive()
		stop()
	}()
	report := apitypes.Transfer{DryRun: m.Chosen.DryRun, Targets: []apitypes.Share{}, Skipped: []apitypes.Share{}}
	t, err := b.planFor(ctx, &m)
	switch {
	case errors.Is(err, shard.ErrElsewhere):
		sendJSON(link, bulletin{Elsewhere: true})
		return
	case err != nil:
		report, err = concluded(report, err)
	default:
		report, err = t.Run(ctx, func(so apitypes.Transfer) { sendJSON(link, bulletin{Report: so}) })
	}
	last := bulletin{Report: report}
	if refused, is := errors.AsType[*refusal.Error](err); is {
		last.Refusal = refused.Kind
	} else if err != nil && b.ctx.Err() != nil {
		last.Refusal, last.Report.Error = refusal.Unavailable, "node "+b.options.Name+" was stopped while at work on the queue"
	}
	sendJSON(link, last)
}

func (b *Broker) planFor(ctx context.Context, m *mandate) (*Transfer, error) {
	if b.CatchUp(ctx, m.Revision) != nil {
		return nil, shard.ErrElsewhere
	}
	c, err := b.Connect(m.Principal, m.Vhost, func() {})
	if err != nil {
		return nil, err
	}
	var t *Transfer
	if m.Delays {
		t, err = c.PlanDelayedDeletion(string(m.Queue), m.Chosen)
	} else {
		t, err = c.PlanTransfer(m.Action, string(m.Queue), m.Chosen)
	}
	if err == nil && t.scan == nil {
		err = shard.ErrElsewhere
	}
	return t, err
}

func sendJSON[T mandate | bulletin | backupOrder | backupReply](link *peernet.Link, value T) {
	frame, _ := json.Marshal(value) // they have nothing without a form in JSON
	link.Send(frame)
}

func receiveJSON[T mandate | bulletin | backupOrder | backupReply](link *peernet.Link, into *T) error {
	frame, err := link.Receive()
	if err != nil {
		return err
	}
	return json.Unmarshal(frame, into)
}
