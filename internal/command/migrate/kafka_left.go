package migrate

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// countLeft looks at the source once more, and says what stands between the copy and a cut-over.
func (m *kafkaMigration) countLeft(ctx context.Context) error {
	all := m.partitions(func(p *partition) bool { return !p.givenUp })
	for _, p := range all {
		if p.here.Shift > 0 {
			m.notes.add("They had other messages here, so offsets are higher than at the source. Groups' positions are translated, but not those that an application stores itself",
				fmt.Sprintf("%s: by %d at its end", p, p.here.Shift))
		} else if p.here.First > p.first && p.copied > 0 {
			m.notes.add("Retention here has dropped records that the source still has, since it keeps whole segments", p.String())
		}
	}
	if m.DryRun {
		return nil
	}
	for _, p := range all {
		p.failure = nil
	}
	m.askSource(ctx, all)
	unstable, _ := m.source.admin.ListEndOffsets(ctx, namesOf(m.included())...)
	if ctx.Err() != nil {
		return errInterrupted
	}
	for _, p := range all {
		last, err := offsetIn(unstable, p, nil)
		p.held = last - min(last, p.end)
		switch {
		case p.failure != nil || err != nil:
			m.problems.add("The source does not say whether they have more", p.String())
		case p.left() > 0:
			m.problems.add("Records have come since they were copied: stop their producers", p.topic.String())
		case p.held > 0:
			m.problems.add("Records of these topics wait behind a transaction that is still open at the source: let it end", p.topic.String())
		}
	}
	return m.findNewTopics(ctx)
}

func (m *kafkaMigration) findNewTopics(ctx context.Context) error {
	now, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, m.source) // which kadm would answer from a cache
	if err != nil {
		return sourceError(ctx, "list its topics", err)
	}
	known := map[string]int{}
	for _, t := range m.topics {
		known[t.name] = len(t.partitions)
	}
	for _, t := range now.Topics {
		if t.Topic == nil || t.IsInternal {
			continue
		}
		if partitions, listed := known[*t.Topic]; len(t.Partitions) > partitions && (listed || len(m.Topics) == 0) {
			m.problems.add("They are new, or have got more partitions during the run", fmt.Sprintf("topic '%s'", *t.Topic))
		}
	}
	return nil
}
