package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// nearRetention is the share of a stream's limit of age or size from which its unread messages count as at risk.
	nearRetention = 0.8
	// abandonedAfter is how long a group must have committed nothing for its losses to be only a notice.
	abandonedAfter = 7 * 24 * time.Hour
)

// A groupLag is how a group stands towards the retention of one topic.
type groupLag struct {
	vhost, group, topic string
	committed           int64
	// overtaken are the partitions whose start has passed the group's offset, and lost the offsets in between.
	overtaken int
	lost      uint64
	// atRisk are those in which that is near, and reason says why for one of them.
	atRisk int
	reason string
}

// readGroupLags finds the groups that have fallen behind retention or are near it, in the topics that the user may read.
func (e *exam) readGroupLags() {
	if e.Kind != "" {
		return
	}
	streams := map[string]map[uint64]*queue{}
	for _, q := range e.queues {
		if q.Settings().Stream != nil {
			if streams[q.Vhost] == nil {
				streams[q.Vhost] = map[uint64]*queue{}
			}
			streams[q.Vhost][q.ID] = q
		}
	}
	ctx, cancel := context.WithTimeout(e.broker.Context(), broker.CallTimeout)
	defer cancel()
	for _, vhost := range slices.Sorted(maps.Keys(streams)) {
		e.groupLags = append(e.groupLags, e.groupLagsIn(ctx, vhost, streams[vhost])...)
	}
}

func (e *exam) groupLagsIn(ctx context.Context, vhost string, streams map[uint64]*queue) (lags []*groupLag) {
	var losing []*catalog.Queue // the others have lost nothing, and will not
	for _, q := range streams {
		if r := q.Settings().Stream; q.FirstOffset > 0 || r.MaxAge != backlog.Unlimited || r.MaxBytes != backlog.Unlimited {
			losing = append(losing, q.Queue)
		}
	}
	if losing == nil {
		return nil
	}
	offsets, _ := e.broker.CommittedOffsets(ctx, vhost, nil, losing) // a shard with no leader is a finding of its own
	offsets = slices.DeleteFunc(offsets, func(o broker.CommittedOffset) bool { return o.Offset < 0 || !e.rights.MayReadQueue(vhost, o.Topic) })
	slices.SortFunc(offsets, func(a, b broker.CommittedOffset) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), a.Partition-b.Partition)
	})
	arrivals := e.broker.ArrivedBefore(ctx, e.searchesFor(offsets, streams))
	for i, o := range offsets {
		if i == 0 || o.Group != offsets[i-1].Group || o.Topic != offsets[i-1].Topic {
			lags = append(lags, &groupLag{vhost: vhost, group: o.Group, topic: o.Topic})
		}
		l, q, offset := lags[len(lags)-1], streams[o.Stream], uint64(o.Offset)
		l.committed = max(l.committed, o.Time)
		if offset < q.FirstOffset {
			l.overtaken, l.lost = l.overtaken+1, l.lost+q.FirstOffset-offset
		} else if reason := e.riskOf(q, offset, arrivals[broker.Position{Stream: q.ID, Offset: offset}]); reason != "" {
			l.atRisk, l.reason = l.atRisk+1, cmp.Or(l.reason, fmt.Sprintf("In partition %d, %s", o.Partition, reason))
		}
	}
	return lags
}

// searchesFor asks which of the unread messages are near the limit of age.
func (e *exam) searchesFor(offsets []broker.CommittedOffset, streams map[uint64]*queue) map[*catalog.Queue]broker.ArrivalSearch {
	searches := map[*catalog.Queue]broker.ArrivalSearch{}
	for _, o := range offsets {
		q, offset := streams[o.Stream], uint64(o.Offset)
		if age := q.Settings().Stream.MaxAge; age != backlog.Unlimited && offset >= q.FirstOffset && offset < q.NextOffset {
			searches[q.Queue] = broker.ArrivalSearch{Offsets: append(searches[q.Queue].Offsets, offset), Before: e.now.UnixMilli() - int64(nearRetention*float64(age))}
		}
	}
	return searches
}

// riskOf says why retention is near an offset that a stream has, if it is. arrived is zero unless the message there is old.
func (e *exam) riskOf(q *queue, offset uint64, arrived int64) string {
	r := q.Settings().Stream
	if arrived != 0 {
		return fmt.Sprintf("its next message came %s, and messages are kept for %s", e.ago(arrived), time.Duration(r.MaxAge)*time.Millisecond)
	}
	if r.MaxBytes == backlog.Unlimited || offset >= q.NextOffset {
		return ""
	}
	unread := float64(q.Bytes) * float64(q.NextOffset-offset) / float64(q.NextOffset-q.FirstOffset)
	if unread < nearRetention*float64(r.MaxBytes) {
		return ""
	}
	return fmt.Sprintf("it has about %s to read, and %s is kept", humanize.IBytes(uint64(unread)), humanize.IBytes(uint64(r.MaxBytes)))
}

func (e *exam) groupsBehindRetention() {
	for _, l := range e.groupLags {
		if l.overtaken == 0 {
			continue
		}
		severity := apitypes.Warning
		// One offset may be no message but the marker that ends a transaction, which consumers do not commit.
		if !e.within(abandonedAfter, l.committed) || l.lost == uint64(l.overtaken) {
			severity = apitypes.Notice
		}
		e.report(severity, l.vhost, apitypes.ConsumerGroupKind, l.group, func() (string, string) {
			return fmt.Sprintf("Group '%s' has fallen behind the retention of topic '%s': %s in %s went before it had read them. It last committed %s.",
					l.group, l.topic, english.Plural(int(l.lost), "offset", ""), english.Plural(l.overtaken, "partition", ""), e.ago(l.committed)),
				"Its consumers go on by their auto.offset.reset, which by default skips all that is left too. To have them read that, find the partitions with " +
					"'usagi group describe', and run 'usagi group reset GROUP --topic TOPIC --partition N --to earliest' before they start. If nobody uses it, run 'usagi group delete'."
		})
	}
}

func (e *exam) groupsNearRetention() {
	for _, l := range e.groupLags {
		if l.atRisk == 0 {
			continue
		}
		e.report(apitypes.Warning, l.vhost, apitypes.ConsumerGroupKind, l.group, func() (string, string) {
			return fmt.Sprintf("Group '%s' is about to fall behind the retention of topic '%s' in %s, and lose messages that it has not read. %s.",
					l.group, l.topic, english.Plural(l.atRisk, "partition", ""), l.reason),
				"Start its consumers or add some, or keep messages for longer with 'usagi topic alter'. If nobody uses it, run 'usagi group delete'."
		})
	}
}
