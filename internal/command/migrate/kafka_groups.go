package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// groupsAtOnce bounds the response to one request for offsets.
const groupsAtOnce = 100

func groupNamed(name string) string { return fmt.Sprintf("group '%s'", name) }

// copyPositions follows the records, so that the node can translate each position, and none points at what it lacks.
func (m *kafkaMigration) copyPositions(ctx context.Context) error {
	topics := m.included()
	if len(topics) == 0 {
		return nil
	}
	positions, err := m.readPositions(ctx)
	if err != nil {
		return err
	}
	for _, t := range topics {
		for some := range slices.Chunk(positions[t.name], apitypes.MaxPositions) {
			var outcomes []apitypes.PositionOutcome
			err := m.post(ctx, "positions", apitypes.PositionsCopy{Topic: t.name, Origin: t.origin, Positions: some, Overwrite: m.Overwrite, DryRun: m.DryRun}, &outcomes)
			if err != nil {
				return err
			}
			for i, outcome := range outcomes[:min(len(outcomes), len(some))] {
				switch subject := groupNamed(some[i].Group) + " in " + t.String(); {
				case outcome.Refusal != "":
					m.problems.add("usagi refuses their positions: "+outcome.Refusal, subject)
				case outcome.Kept:
					m.notes.add("They have committed here, so they keep that position unless a run has --overwrite", subject)
				default:
					t.positions, m.groups[some[i].Group] = t.positions+1, true
				}
			}
		}
	}
	return nil
}

// readPositions returns those in the topics that are being copied, by topic.
func (m *kafkaMigration) readPositions(ctx context.Context) (map[string][]apitypes.OriginPosition, error) {
	positions := map[string][]apitypes.OriginPosition{}
	for _, t := range m.included() {
		positions[t.name] = nil
	}
	listed, err := m.source.admin.ListGroups(ctx)
	if _, partly := errors.AsType[*kadm.ShardErrors](err); partly && ctx.Err() == nil {
		m.problems.add("Groups may be missing, since the source did not list them all", err.Error())
	} else if err != nil {
		return nil, sourceError(ctx, "list its groups", err)
	}
	for names := range slices.Chunk(listed.Groups(), groupsAtOnce) {
		fetched := m.source.admin.FetchManyOffsets(ctx, names...)
		if ctx.Err() != nil {
			return nil, errInterrupted
		}
		for _, name := range names {
			m.takePositions(positions, listed[name], fetched[name])
		}
	}
	return positions, nil
}

func (m *kafkaMigration) takePositions(positions map[string][]apitypes.OriginPosition, group kadm.ListedGroup, fetched kadm.FetchOffsetsResponse) {
	subject := groupNamed(group.Group)
	switch {
	case group.ProtocolType == "share":
		m.missing.add("usagi has no share groups", subject)
		return
	case !utf8.ValidString(group.Group):
		m.missing.add("Their names are not UTF-8", subject)
		return
	case fetched.Err != nil:
		m.problems.add("The source does not give their positions: "+fetched.Err.Error(), subject)
		return
	}
	for _, offset := range fetched.Fetched.Sorted() {
		switch _, copied := positions[offset.Topic]; {
		case !copied:
		case offset.Err != nil:
			m.problems.add("The source does not give their positions: "+offset.Err.Error(), subject)
		case offset.At >= 0:
			position := apitypes.OriginPosition{Group: group.Group, Partition: int(offset.Partition), Offset: uint64(offset.At), Metadata: []byte(offset.Metadata)}
			positions[offset.Topic] = append(positions[offset.Topic], position)
			if group.State != "" && !strings.EqualFold(group.State, "Empty") && !strings.EqualFold(group.State, "Dead") {
				m.problems.add("They still have members at the source, whose later commits are not here: stop them", subject)
			}
		}
	}
}
