package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A shard's leader takes a backup's orders on a link of its own, as JSON. It answers each with any records, an
// empty frame and a backupReply. For each record it is sent an empty frame, and it never runs far ahead of those.
const (
	backupService = "backup"
	backupWindow  = 16
)

// PeerCalls are what a node must serve for the backups that are taken on others.
var PeerCalls = []broker.PeerCall{broker.NewPeerService(backupService, serveBackup)}

type backupReply struct {
	Stock     stock
	Elsewhere bool
	Error     string
}

func findDonor(ctx context.Context, b *broker.Broker, number uint32) (donor, error) {
	if b.Cluster() == nil {
		s, err := b.Replica(number)
		return &nearDonor{broker: b, shard: s}, err
	}
	node, _ := b.Cluster().Leader(number)
	if node == 0 {
		return nil, shard.ErrElsewhere
	}
	ctx, cancel := context.WithTimeout(ctx, broker.CallTimeout)
	defer cancel()
	link, err := b.Cluster().Mesh().Open(ctx, node, backupService)
	if errors.Is(err, peernet.ErrUnreachable) || err != nil && ctx.Err() != nil {
		return nil, shard.ErrElsewhere
	} else if err != nil {
		return nil, fmt.Errorf("node %s cannot take part in a backup: %w", b.Cluster().Layout().NameOf(node), err)
	}
	return farDonor{link}, nil
}

type farDonor struct{ link *peernet.Link }

func (d farDonor) close() { d.link.Close() }

func (d farDonor) obey(ctx context.Context, o backupOrder, out io.Writer) (stock, error) {
	defer context.AfterFunc(ctx, d.close)()
	broker.SendJSON(d.link, o)
	for {
		frame, err := d.link.Receive()
		if err != nil || len(frame) == 0 {
			break
		}
		if _, err := out.Write(frame); err != nil {
			return stock{}, err
		}
		d.link.Send(nil)
	}
	var reply backupReply
	if broker.ReceiveJSON(d.link, &reply) != nil || reply.Elsewhere {
		return stock{}, shard.ErrElsewhere
	} else if reply.Error != "" {
		return stock{}, errors.New(reply.Error)
	}
	return reply.Stock, nil
}

// serveBackup is the leader's end.
func serveBackup(b *broker.Broker, link *peernet.Link) {
	d := &nearDonor{broker: b}
	defer d.close()
	for step := holdStep; step <= sendStep; step++ {
		var o backupOrder
		if broker.ReceiveJSON(link, &o) != nil || o.Step != step {
			return
		}
		if step == holdStep {
			d.shard = b.Cluster().Shard(o.Number)
		}
		var reply backupReply
		err, out := shard.ErrElsewhere, &pacedLink{link: link}
		if d.shard != nil {
			ctx, cancel := context.WithTimeout(b.Context(), longestHold)
			reply.Stock, err = d.obey(ctx, o, out)
			cancel()
		}
		reply.Elsewhere = errors.Is(err, shard.ErrElsewhere) || errors.Is(err, shard.ErrStopped)
		if err != nil {
			reply.Error = err.Error()
		}
		link.Send(nil)
		// What a link has not sent soon after it is closed is dropped.
		broker.SendJSON(link, reply)
		if out.await(0) != nil || err != nil {
			return
		}
	}
}

type pacedLink struct {
	link  *peernet.Link
	ahead int
}

func (p *pacedLink) Write(frame []byte) (int, error) {
	p.link.Send(slices.Clone(frame))
	p.ahead++
	return len(frame), p.await(backupWindow)
}

func (p *pacedLink) await(ahead int) (err error) {
	for ; p.ahead > ahead && err == nil; p.ahead-- {
		_, err = p.link.Receive()
	}
	return err
}

// A nearDonor is a shard that this node leads.
type nearDonor struct {
	broker  *broker.Broker
	shard   *shard.Shard
	tenure  <-chan struct{}
	resume  func() (inTime bool)
	frozen  *shard.Offline
	release func()
}

func (d *nearDonor) obey(ctx context.Context, o backupOrder, out io.Writer) (s stock, err error) {
	switch o.Step {
	case holdStep:
		resume := d.shard.HoldOutboxes()
		timer := time.AfterFunc(longestHold, resume)
		d.tenure, d.resume = d.shard.LeadershipEnded(), func() (inTime bool) {
			inTime = timer.Stop()
			if inTime {
				resume()
			}
			return inTime
		}
		err = d.leads(ctx)
	case pinStep:
		err = d.shard.Sync()
		if err == nil { // for the acks that it has had
			d.frozen, d.release, err = d.shard.Freeze()
		}
	case resumeStep:
		err = d.leads(ctx)
		if !d.resume() {
			err = shard.ErrElsewhere
		}
		s = stock{Messages: d.frozen.Messages(), Revision: d.broker.Catalog().Revision()}
		s.Packs, s.Bytes = d.frozen.DiskUsage()
	case sendStep:
		err = o.Write(out, d.frozen, func(l backlog.Loss) error { return d.blame(l.Cause) })
	}
	return s, err
}

// leads proves that it has done so ever since the hold began.
func (d *nearDonor) leads(ctx context.Context) error {
	if c := d.broker.Cluster(); c != nil && (c.ConfirmLeadership(ctx, d.shard.Number()) != nil || d.tenure == nil || d.tenure != d.shard.LeadershipEnded()) {
		return shard.ErrElsewhere
	}
	return nil
}

// blame knows that a replica which has ceased to lead may have been given other files.
func (d *nearDonor) blame(cause error) error {
	if d.tenure != d.shard.LeadershipEnded() {
		return shard.ErrElsewhere
	} else if record.IsDamage(cause) {
		return fmt.Errorf("on node %s, %w; stop it and run 'usagi check'", d.broker.Options().Name, cause)
	}
	return cause
}

func (d *nearDonor) close() {
	if d.resume != nil {
		d.resume()
	}
	if d.release != nil {
		d.release()
		d.release = nil
	}
}
