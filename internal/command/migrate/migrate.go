package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// DefaultBatch is how many messages are moved at a time, and so the most that an interruption repeats.
const DefaultBatch = 1000

// Options say what to move. The first four are required.
type Options struct {
	AMQP, HTTP string // the source's URLs
	Batch      int
	Progress   func(Progress)

	// CAFile holds the authorities to trust for the source, in place of the system's.
	CAFile string
	// Vhosts are all, if it is empty.
	Vhosts []string
	// Wait is how long a node that is down, or has an alarm, is waited for.
	Wait time.Duration
	// SaveDir holds the messages that can be neither moved nor requeued, until the next run. Empty is the working
	// directory.
	SaveDir string

	DryRun          bool
	SkipUnsupported bool // go on without the definitions that the node refuses
	Overwrite       bool // replace definitions that are here already
	MessagesOnly    bool
	AllShovels      bool // even those that reach other brokers
	RiskLimitZero   bool // read queues that allow a message only one delivery
	KeepQueues      bool // though a consistent hash sends a message's key to another queue here
}

// Progress is how far a run has come.
type Progress struct {
	Moved, Total int
	// Waiting, unless it is empty, is why the node takes nothing just now.
	Waiting string
}

// ErrUnsupported ends a run that has changed nothing, because the report has Refused definitions.
var ErrUnsupported = errors.New("usagi refuses some definitions, so nothing was changed: remove them at the source, or go on without them with --skip-unsupported")

type migration struct {
	Options
	node   *nodeclient.API
	source *source
	queues []*queue

	hashing map[string]bool // the vhosts in which messages follow their keys
	delays  bool            // the source has a delayed exchange

	progress                Progress
	tallies                 []Tally
	refused, missing, notes remarks
}

// Run moves what it can. When ctx ends it finishes the current batch, and stops. The report is nil if the run did not
// get as far as the definitions. Otherwise it is valid even with an error.
func Run(ctx context.Context, node *nodeclient.API, o Options) (*Report, error) {
	source, err := newSource(o)
	if err != nil {
		return nil, err
	}
	defer source.close()
	m := &migration{Options: o, node: node, source: source}
	plan, err := m.prepare(ctx)
	if err != nil {
		return nil, err
	}
	err = m.execute(ctx, plan)
	rows := []*Queue{}
	for _, q := range m.queues {
		rows = append(rows, m.reportRow(q))
	}
	return &Report{
		DryRun: o.DryRun, Batch: o.Batch, Definitions: append([]Tally{}, m.tallies...),
		Refused: m.refused.all(), Missing: m.missing.all(), Notes: m.notes.all(), Queues: rows,
	}, err
}

// prepare changes nothing. It lists the queues before it exports the definitions, so that each queue is in the export.
func (m *migration) prepare(ctx context.Context) (*plan, error) {
	login, err := m.checkNode(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.source.checkAdministrator(ctx); err != nil {
		return nil, err
	}
	if err := m.source.detectKind(ctx); err != nil {
		return nil, err
	}
	if err := m.listQueues(ctx); err != nil {
		return nil, err
	}
	theirs, err := m.source.definitions(ctx)
	if err != nil {
		return nil, err
	}
	theirs, err = theirs.within(m.Vhosts)
	if err != nil {
		return nil, err
	}
	if err := m.source.identify(ctx, theirs["vhosts"], m.node); err != nil {
		return nil, err
	}
	if err := m.findMissingFeatures(ctx); err != nil {
		return nil, err
	}
	m.delays = slices.ContainsFunc(theirs["exchanges"], func(x entry) bool { return x.text("type") == routing.Delayed })
	m.findLimits(theirs)
	m.findHashExchanges(theirs)
	m.noteHistories(theirs)
	m.findSaved()
	return m.plan(ctx, theirs, login)
}

func (m *migration) execute(ctx context.Context, p *plan) error {
	switch {
	case m.DryRun:
		m.tallies = p.tallies
		return m.simulate(ctx)
	case len(m.refused.list) > 0 && !m.SkipUnsupported && !m.MessagesOnly:
		m.queues, m.notes = nil, remarks{}
		return ErrUnsupported
	}
	if err := m.define(ctx, p.first); err != nil {
		return fmt.Errorf("the definitions were not imported: %w", err)
	}
	m.tallies = p.tallies
	if err := m.moveAll(ctx); err != nil {
		return err
	}
	if err := m.define(ctx, p.last); err != nil {
		return fmt.Errorf("the shovels were not imported: %w", err)
	}
	return nil
}

func (m *migration) inScope(vhost string) bool {
	return len(m.Vhosts) == 0 || slices.Contains(m.Vhosts, vhost)
}
