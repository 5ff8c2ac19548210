package consumergroups

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A ResetRequest moves a group in a topic.
type ResetRequest struct {
	Group, Topic string
	// Partitions are all of the topic's unless some are given.
	Partitions []int
	// To is "earliest", "latest", an offset, or a time as in RFC 3339.
	To     string
	DryRun bool
}

// Reset sets the offsets of a group that has no member, and which need not exist. Each is kept within its partition.
func Reset(c *broker.Client, r ResetRequest) (done apitypes.GroupReset, _ error) {
	if r.Group == "" || len(r.Group) > broker.MaxGroupName || strings.HasPrefix(r.Group, broker.HiddenGroupPrefix) {
		return done, refusal.New(refusal.Precondition, "a group's name must have 1 to %d bytes, and the first must not be zero", broker.MaxGroupName)
	}
	if _, err := c.ReadTopic(r.Topic); err != nil {
		return done, err
	}
	s := surveyOf(c, r.Group)
	if err := s.checkIdle(r.Group); err != nil {
		return done, err
	}
	t := boundsOf(c, []string{r.Topic})[r.Topic]
	chosen, err := r.choose(t)
	if err != nil {
		return done, err
	}
	targets, err := r.locate(c.Broker(), t.streams, chosen)
	if err != nil {
		return done, err
	}
	done = apitypes.GroupReset{Group: r.Group, Topic: r.Topic, DryRun: r.DryRun, NewGroup: !s.has(r.Group)}
	var changes []shard.CommittedOffset
	for i, p := range chosen {
		move, before := apitypes.OffsetMove{Partition: p.Partition, To: min(max(targets[i], p.First), p.Next)}, p.Messages()
		if o, committed := s.offsets[r.Group][r.Topic][p.Partition]; committed {
			move.From, before = &o.Offset, inspect.LagOf(o.Offset, p)
		}
		move.Lag = p.Next - move.To
		done.Skipped, done.Repeated = done.Skipped+before-min(before, move.Lag), done.Repeated+move.Lag-min(before, move.Lag)
		done.Moves = append(done.Moves, move)
		changes = append(changes, shard.CommittedOffset{Stream: t.streams[p.Partition].ID, Group: r.Group, Offset: int64(move.To)})
	}
	done.Summary = summarise(&done)
	if r.DryRun {
		return done, nil
	}
	entry := audit.Entry{Kind: audit.Messages, Action: "group.reset", Vhost: c.Vhost(), Name: r.Group, Details: audit.Details(
		"topic", r.Topic, "to", r.To, "partitions", len(chosen), "skipped", int(done.Skipped), "repeated", int(done.Repeated))}
	return done, audited(c, entry, func(ctx context.Context) error { return commit(ctx, c, changes) })
}

func summarise(r *apitypes.GroupReset) string {
	group, will := "Group '"+r.Group+"'", "will"
	if r.NewGroup {
		group = "The new group '" + r.Group + "'"
	}
	if r.DryRun {
		will = "would"
	}
	var lag uint64
	for _, m := range r.Moves {
		lag += m.Lag
	}
	return fmt.Sprintf("%s %s have %s to read in %s of topic '%s': it %s skip %s, and read %s again.", group, will, english.Plural(int(lag), "message", ""),
		english.Plural(len(r.Moves), "partition", ""), r.Topic, will, humanize.Comma(int64(r.Skipped)), humanize.Comma(int64(r.Repeated)))
}

// choose returns the wanted partitions, in order.
func (r *ResetRequest) choose(t topicBounds) (chosen []apitypes.Partition, _ error) {
	wanted := slices.Compact(slices.Sorted(slices.Values(r.Partitions)))
	for _, n := range wanted {
		if n < 0 || n >= len(t.streams) || t.streams[n] == nil {
			return nil, refusal.New(refusal.Precondition, "topic '%s' has no partition %d", r.Topic, n)
		}
	}
	for n, p := range t.partitions {
		if _, named := slices.BinarySearch(wanted, n); t.streams[n] != nil && (named || len(wanted) == 0) {
			chosen = append(chosen, p)
		}
	}
	switch {
	case len(chosen) == 0:
		return nil, refusal.New(refusal.Precondition, "topic '%s' has no partition", r.Topic)
	case slices.ContainsFunc(chosen, func(p apitypes.Partition) bool { return p.Unavailable }):
		return nil, errNoLeader
	}
	return chosen, nil
}

// locate returns the offset that To stands for in each chosen partition. That may lie outside it.
func (r *ResetRequest) locate(b *broker.Broker, streams []*catalog.Queue, chosen []apitypes.Partition) ([]uint64, error) {
	const end = math.MaxUint64
	everywhere := func(offset uint64) []uint64 { return slices.Repeat([]uint64{offset}, len(chosen)) }
	switch r.To {
	case "earliest":
		return everywhere(0), nil
	case "latest":
		return everywhere(end), nil
	}
	if offset, err := strconv.ParseUint(r.To, 10, 63); err == nil {
		// It may be a time in digits, and to take that for the end would skip everything.
		if !slices.ContainsFunc(chosen, func(p apitypes.Partition) bool { return offset <= p.Next }) {
			return nil, refusal.New(refusal.Precondition, "no partition has reached the offset %d: for the end, say latest", offset)
		}
		return everywhere(offset), nil
	}
	moment, err := time.Parse(time.RFC3339, r.To)
	if err != nil {
		return nil, refusal.New(refusal.Precondition, "%.64q is not earliest, latest, an offset, or a time such as 2027-01-31T14:30:00Z", r.To)
	}
	var searched []*catalog.Queue
	for _, p := range chosen {
		searched = append(searched, streams[p.Partition])
	}
	ctx, cancel := context.WithTimeout(b.Context(), broker.Failover)
	defer cancel()
	found, err := b.OffsetsAt(ctx, searched, max(moment.UnixMilli(), 0))
	if errors.Is(err, shard.ErrElsewhere) {
		return nil, errNoLeader
	} else if err != nil {
		return nil, fmt.Errorf("searching topic '%s': %w", r.Topic, err)
	}
	targets := everywhere(end)
	for i, q := range searched {
		if offset, has := found[q.ID]; has {
			targets[i] = offset
		}
	}
	return targets, nil
}
