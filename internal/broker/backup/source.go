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

// A shard's leader gets each stepRequest on a link of its own, as JSON. It responds with any records, an
// empty frame and a stepResponse. For each record it is sent an empty frame, and it never runs far ahead of those.
const (
	backupService = "backup"
	backupWindow  = 16
)

// PeerCalls are what a node must serve for the backups that are taken on others.
var PeerCalls = []broker.PeerCall{broker.NewPeerService(backupService, serveBackup)}

type stepResponse struct {
	Pinned    pinned
	Elsewhere bool
	Error     string
}

func findSource(ctx context.Context, b *broker.Broker, number uint32) (source, error) {
	if b.Cluster() == nil {
		s, err := b.Replica(number)
		return &localSource{broker: b, shard: s}, err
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
	return remoteSource{link}, nil
}

type remoteSource struct{ link *peernet.Link }

func (d remoteSource) close() { d.link.Close() }

func (d remoteSource) do(ctx context.Context, o stepRequest, out io.Writer) (pinned, error) {
	defer context.AfterFunc(ctx, d.close)()
	broker.SendJSON(d.link, o)
	for {
		frame, err := d.link.Receive()
		if err != nil || len(frame) == 0 {
			break
		}
		if _, err := out.Write(frame); err != nil {
			return pinned{}, err
		}
		d.link.Send(nil)
	}
	var response stepResponse
	if broker.ReceiveJSON(d.link, &response) != nil || response.Elsewhere {
		return pinned{}, shard.ErrElsewhere
	} else if response.Error != "" {
		return pinned{}, errors.New(response.Error)
	}
	return response.Pinned, nil
}

// serveBackup is the leader's end.
func serveBackup(b *broker.Broker, link *peernet.Link) {
	d := &localSource{broker: b}
	defer d.close()
	for step := holdStep; step <= sendStep; step++ {
		var o stepRequest
		if broker.ReceiveJSON(link, &o) != nil || o.Step != step {
			return
		}
		if step == holdStep {
			d.shard = b.Cluster().Shard(o.Number)
		}
		var response stepResponse
		err, out := shard.ErrElsewhere, &pacedLink{link: link}
		if d.shard != nil {
			ctx, cancel := context.WithTimeout(b.Context(), longestHold)
			response.Pinned, err = d.do(ctx, o, out)
			cancel()
		}
		response.Elsewhere = errors.Is(err, shard.ErrElsewhere) || errors.Is(err, shard.ErrStopped)
		if err != nil {
			response.Error = err.Error()
		}
		link.Send(nil)
		// What a link has not sent soon after it is closed is dropped.
		broker.SendJSON(link, response)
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

// A localSource is a shard that this node leads.
type localSource struct {
	broker     *broker.Broker
	shard      *shard.Shard
	leadership <-chan struct{}
	resume     func() (inTime bool)
	frozen     *shard.Offline
	release    func()
}

func (d *localSource) do(ctx context.Context, o stepRequest, out io.Writer) (s pinned, err error) {
	switch o.Step {
	case holdStep:
		resume := d.shard.HoldOutboxes()
		timer := time.AfterFunc(longestHold, resume)
		d.leadership, d.resume = d.shard.LeadershipEnded(), func() (inTime bool) {
			inTime = timer.Stop()
			if inTime {
				resume()
			}
			return inTime
		}
		err = d.checkLeadership(ctx)
	case pinStep:
		err = d.shard.Sync()
		if err == nil { // for the acks that it has had
			d.frozen, d.release, err = d.shard.Freeze()
		}
	case resumeStep:
		err = d.checkLeadership(ctx)
		if !d.resume() {
			err = shard.ErrElsewhere
		}
		s = pinned{Messages: d.frozen.Messages(), Revision: d.broker.Catalog().Revision()}
		s.Packs, s.Bytes = d.frozen.DiskUsage()
	case sendStep:
		err = o.Write(out, d.frozen, func(l backlog.Loss) error { return d.explainLoss(l.Cause) })
	}
	return s, err
}

// checkLeadership fails unless this node has led the shard ever since the hold began.
func (d *localSource) checkLeadership(ctx context.Context) error {
	if c := d.broker.Cluster(); c != nil && (c.ConfirmLeadership(ctx, d.shard.Number()) != nil || d.leadership == nil || d.leadership != d.shard.LeadershipEnded()) {
		return shard.ErrElsewhere
	}
	return nil
}

// explainLoss does not blame damage if the replica has ceased to lead, since its files may then have been replaced.
func (d *localSource) explainLoss(cause error) error {
	if d.leadership != d.shard.LeadershipEnded() {
		return shard.ErrElsewhere
	} else if record.IsDamage(cause) {
		return fmt.Errorf("on node %s, %w; stop it and run 'usagi check'", d.broker.Options().Name, cause)
	}
	return cause
}

func (d *localSource) close() {
	if d.resume != nil {
		d.resume()
	}
	if d.release != nil {
		d.release()
		d.release = nil
	}
}
