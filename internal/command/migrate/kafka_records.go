package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

// Records are copied in rounds. A round asks the source who leads each partition, and the node how far it has each. Then a goroutine
// for each leader fetches until it is done or fails, and hands what it gets to the one that calls the node. Nothing else is carried
// from round to round, or from run to run.

type partition struct {
	topic  *topic
	number int32
	leader int32
	// The source has the offsets from first up to end, as of the round. This run is to copy those below goal.
	first, end, goal uint64
	hasGoal          bool

	here   apitypes.PartitionCopy
	copied uint64
	// earlierCopy is when an earlier run last brought any of it, or zero.
	earlierCopy time.Time
	// held counts the offsets from a transaction that is still open on.
	held uint64
	// failure is the last reason why it did not get further. If givenUp, another round would fare no better.
	failure error
	givenUp bool
}

func (p *partition) String() string { return fmt.Sprintf("partition %d of %s", p.number, p.topic) }

func (p *partition) left() uint64 { return p.end - min(max(p.first, p.here.CopiedBelow), p.end) }

func (p *partition) unfinished() bool {
	return !p.givenUp && !p.topic.excluded && (!p.hasGoal || p.here.CopiedBelow < p.goal)
}

func (p *partition) section() kafkabatch.Section {
	return kafkabatch.Section{Topic: p.topic.name, Origin: p.topic.origin, Partition: p.number, First: p.first}
}

func (m *kafkaMigration) partitions(wanted func(*partition) bool) (all []*partition) {
	for _, t := range m.included() {
		for _, p := range t.partitions {
			if wanted(p) {
				all = append(all, p)
			}
		}
	}
	return all
}

func (m *kafkaMigration) copyRecords(ctx context.Context) error {
	for first, progressed := true, time.Now(); ; first = false {
		before, pending := m.progress.Moved, m.partitions((*partition).unfinished)
		ready, err := m.locate(ctx, pending)
		if err == nil && first {
			m.Progress(m.progress)
			err = m.excludeOwnTopics(ctx)
		}
		if err == nil {
			err = m.copyRound(ctx, slices.DeleteFunc(ready, func(p *partition) bool { return !p.unfinished() }))
		}
		pending = m.partitions((*partition).unfinished)
		if m.progress.Moved > before {
			progressed = time.Now()
		}
		if err != nil || len(pending) == 0 {
			return err
		}
		if time.Since(progressed) >= m.Wait {
			for _, p := range pending {
				m.giveUp(p, cmp.Or(p.failure, errNoProgress))
			}
			return nil
		}
		m.showWaiting(fmt.Errorf("%s: %w", pending[0], cmp.Or(pending[0].failure, errNoProgress)))
		if !clock.Pause(ctx, retryEvery) {
			return errInterrupted
		}
	}
}

var errNoProgress = errors.New("the source sends nothing for offsets that it has, or usagi takes nothing")

func (m *kafkaMigration) giveUp(p *partition, cause error) {
	if !p.givenUp {
		m.problems.add("They are not copied to their end: "+cause.Error(), p.String())
	}
	p.givenUp = true
}

// locate finds out where some partitions stand on both sides, and returns those for which the source has said.
func (m *kafkaMigration) locate(ctx context.Context, partitions []*partition) (located []*partition, _ error) {
	located = m.askSource(ctx, partitions)
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	if err := m.askNode(ctx, located); err != nil {
		return nil, err
	}
	for _, p := range located {
		if p.here.CopiedBelow > p.end {
			m.giveUp(p, errors.New("they are shorter there than what has been copied. If the topic was made anew, delete it here"))
		}
		if p.here.CopiedBelow > 0 && p.here.CopiedBelow < p.first {
			m.missing.add("The source has removed records before they were copied", fmt.Sprintf("%s: offsets %d to %d", p, p.here.CopiedBelow, p.first-1))
		}
		if !p.hasGoal {
			p.goal, p.hasGoal = p.end, true
			if p.here.CopiedBelow > 0 {
				p.earlierCopy = time.Now().Add(-time.Duration(p.here.IdleMillis) * time.Millisecond)
			}
			m.progress.Total += int(p.left())
		}
	}
	return located, nil
}

// askSource sets the leaders and the offsets of some partitions, and returns those that have them. Any other gets a failure.
func (m *kafkaMigration) askSource(ctx context.Context, partitions []*partition) (answered []*partition) {
	if len(partitions) == 0 {
		return nil
	}
	var names []string
	for _, p := range partitions {
		names = append(names, p.topic.name)
	}
	names = slices.Compact(names)
	metadata, err := m.source.admin.Metadata(ctx, names...)
	if err != nil {
		for _, p := range partitions {
			p.failure = sourceError(ctx, "describe the topic", err)
		}
		return nil
	}
	starts, startsErr := m.source.admin.ListStartOffsets(ctx, names...)
	ends, endsErr := m.source.admin.ListCommittedOffsets(ctx, names...)
	for _, p := range partitions {
		found := metadata.Topics[p.topic.name]
		first, firstErr := offsetIn(starts, p, startsErr)
		end, endErr := offsetIn(ends, p, endsErr)
		switch err := cmp.Or(found.Err, firstErr, endErr); {
		case err != nil:
			p.failure = sourceError(ctx, "list its offsets", err)
		case found.ID != p.topic.id:
			m.giveUp(p, errors.New("the topic has been made anew during the run"))
		default:
			p.leader, p.first, p.end = found.Partitions[p.number].Leader, first, max(first, end)
			answered = append(answered, p)
		}
	}
	return answered
}

func offsetIn(offsets kadm.ListedOffsets, p *partition, failure error) (uint64, error) {
	listed, found := offsets.Lookup(p.topic.name, p.number)
	if !found || listed.Err != nil || listed.Offset < 0 {
		return 0, cmp.Or(listed.Err, failure, errors.New("it gives none"))
	}
	return uint64(listed.Offset), nil
}

// askNode sends sections that are empty, and so change nothing.
func (m *kafkaMigration) askNode(ctx context.Context, partitions []*partition) error {
	for some := range slices.Chunk(partitions, kafkabatch.MaxSections) {
		var question load
		for _, p := range some {
			question.add(p, p.section())
		}
		copies, err := m.send(ctx, question)
		if err != nil {
			return err
		}
		for i, p := range some {
			p.here = copies[i]
		}
	}
	return nil
}

// excludeOwnTopics leaves out a topic that has never been copied, and yet ends here just where it does there.
func (m *kafkaMigration) excludeOwnTopics(ctx context.Context) error {
	for _, t := range m.included() {
		differs := func(p *partition) bool { return !p.hasGoal || p.here.CopiedBelow > 0 || p.here.End < p.goal }
		if slices.ContainsFunc(t.partitions, differs) || !slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.here.End > 0 }) {
			continue
		}
		m.askSource(ctx, t.partitions) // it may have grown between the two questions
		if !slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.here.End > p.end }) {
			m.exclude(t, "They have the same offsets here already, so the source is this usagi itself, or they were copied in another way")
		}
	}
	return ctx.Err()
}

// A load is sections on their way to the node, and the partitions that have failed.
type load struct {
	body     []byte
	sections []sent
	failures map[*partition]error
	// thinned are the compacted partitions whose sections pass over offsets that the source no longer has.
	thinned []*partition
}

type sent struct {
	*partition
	from, to uint64
}

func (l *load) add(p *partition, section kafkabatch.Section) {
	l.body, l.sections = section.AppendTo(l.body), append(l.sections, sent{p, section.From, section.To})
}

func (m *kafkaMigration) send(ctx context.Context, l load) (copies []apitypes.PartitionCopy, _ error) {
	if len(l.sections) == 0 {
		return nil, nil
	}
	if err := m.post(ctx, "records", l.body, &copies); err != nil {
		return nil, err
	}
	if len(copies) != len(l.sections) {
		return nil, fmt.Errorf("%s has answered for %d of %d partitions", m.node, len(copies), len(l.sections))
	}
	return copies, nil
}

func (m *kafkaMigration) copyRound(ctx context.Context, partitions []*partition) error {
	if m.DryRun {
		for _, p := range partitions {
			m.advance(p, apitypes.PartitionCopy{CopiedBelow: p.goal, Shift: max(p.here.Shift, p.here.End-min(p.here.End, max(p.first, p.here.CopiedBelow)))})
		}
		return nil
	}
	fetching, stop := context.WithCancel(ctx)
	defer stop()
	byLeader := map[int32][]*cursor{}
	for _, p := range partitions {
		byLeader[p.leader] = append(byLeader[p.leader], &cursor{partition: p, next: p.here.CopiedBelow})
	}
	loads := make(chan load)
	var fetchers sync.WaitGroup
	for leader, cursors := range byLeader {
		fetchers.Go(func() { m.source.fetchAll(fetching, leader, cursors, loads) })
	}
	go func() {
		fetchers.Wait()
		close(loads)
	}()
	var failure error
	for l := range loads {
		if fetching.Err() != nil {
			continue
		}
		var inStep bool
		inStep, failure = m.deliver(ctx, l)
		if !inStep {
			stop()
		}
	}
	return failure
}

// deliver says whether the node has come as far as the fetchers, so that it will take what they bring next.
func (m *kafkaMigration) deliver(ctx context.Context, l load) (inStep bool, _ error) {
	m.reportLostTombstones(l.thinned)
	copies, err := m.send(ctx, l)
	if err != nil {
		return false, err
	}
	inStep = true
	for i, section := range l.sections {
		switch p, now := section.partition, copies[i]; {
		case now.Missing:
			m.giveUp(p, errors.New("the topic has been deleted here"))
		case now.Refusal != "":
			m.advance(p, now)
			m.giveUp(p, errors.New("usagi refuses the next records: "+now.Refusal))
		default:
			m.advance(p, now)
		}
		inStep = inStep && copies[i].CopiedBelow == section.to
	}
	for p, err := range l.failures {
		p.failure = sourceError(ctx, "send its records", err)
		if isLasting(err) {
			m.giveUp(p, p.failure)
		}
	}
	m.Progress(m.progress)
	return inStep, nil
}

func (m *kafkaMigration) advance(p *partition, now apitypes.PartitionCopy) {
	from := max(p.here.CopiedBelow, p.first)
	p.copied += now.CopiedBelow - min(from, now.CopiedBelow)
	m.progress.Moved += int(min(now.CopiedBelow, p.goal) - min(from, now.CopiedBelow, p.goal))
	p.here = now
}
