package consumergroups

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Delete removes a group that has no member, with its offsets.
func Delete(c *broker.Client, name string, dryRun bool) error {
	s := surveyOf(c, name)
	if err := cmp.Or(s.check(name), s.checkIdle(name)); err != nil {
		return err
	}
	var removals []shard.CommittedOffset
	for topic, partitions := range s.offsets[name] {
		if !c.MayReadTopic(topic) {
			return refusal.New(refusal.Denied, "group '%s' has offsets in a topic that user '%s' may not read", name, c.User())
		}
		for _, o := range partitions {
			removals = append(removals, o.Removal())
		}
	}
	if dryRun {
		return nil
	}
	entry := broker.GroupDeletion(c.Vhost(), name, slices.Sorted(maps.Keys(s.offsets[name])))
	return audited(c, entry, func(ctx context.Context) error {
		if err := commit(ctx, c, removals); err != nil {
			return err
		}
		return c.Broker().ForgetGroup(ctx, c.Vhost(), name)
	})
}

// checkIdle refuses a group that may have members. They would go on from where they are, and commit that.
func (s *survey) checkIdle(name string) error {
	live := s.live[name]
	switch {
	case live.Members > 0:
		return refusal.New(refusal.Precondition, "group '%s' has %s: stop its consumers first. One that was killed, or has a group.instance.id, stays until its session ends",
			name, english.Plural(live.Members, "member", ""))
	case live.State == apitypes.GroupUnknown:
		return refusal.New(refusal.Unavailable, "group '%s' is changing its coordinator, and may have members: try again", name)
	case s.isIncomplete():
		return errNoLeader
	}
	return nil
}

// audited records a change as unfinished before it begins, so that no crash can leave it made and the trail silent.
func audited(c *broker.Client, entry audit.Entry, change func(context.Context) error) error {
	b := c.Broker()
	entry.Unfinished = true
	record := b.Catalog().As(c.Principal()).NewRecord(entry)
	if err := b.Catalog().Store(record); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(b.Context(), broker.Failover)
	defer cancel()
	err := change(ctx)
	if errors.Is(err, shard.ErrElsewhere) {
		err = refusal.New(refusal.Unavailable, "a shard has lost its leader, so the change may be made only in part: see 'usagi cluster status', and try again")
	}
	record.Unfinished = err != nil
	if err != nil {
		record.Details = record.Details.With("error", fieldtable.Text(err.Error()))
	}
	_ = b.Catalog().Store(record) // if that fails, the trail still has it as unfinished
	return err
}

// commit passes over a partition that has been deleted meanwhile, and its offsets with it.
func commit(ctx context.Context, c *broker.Client, offsets []shard.CommittedOffset) error {
	for _, err := range c.Broker().CommitOffsets(ctx, c.Vhost(), offsets) {
		if errors.Is(err, shard.ErrTooManyOffsets) {
			return refusal.New(refusal.Precondition, "%v: delete some", err)
		} else if err != nil && !errors.Is(err, shard.ErrNoQueue) {
			return err
		}
	}
	return nil
}
