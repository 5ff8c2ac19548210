package catalog

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// Queues keeps the messages of the queues that the catalog defines. Its methods are called while a change is under way (see
// the package's comment on locks), so they may read the catalog but must not change it. A replay calls none.
type Queues interface {
	// Create is called before a new queue is committed or becomes visible.
	Create(q *Queue)
	// Update is called after a policy has changed a queue's settings, or its placement has changed.
	Update(q *Queue)
	// Drop is called after a queue's deletion has taken effect, or after its creation has failed.
	Drop(q *Queue)
}

// Options are the node's settings that affect definitions. Only Logger is required.
type Options struct {
	Logger *slog.Logger
	// QueueType is for a declare that names none, in a vhost that has no default of its own.
	QueueType string
	// ConsumerTimeout, in milliseconds, is for every queue that has none of its own. Zero leaves
	// only quorum queues with one.
	ConsumerTimeout int64
	// Hashing is the algorithm for new passwords, PBKDF2 if empty.
	Hashing       string
	VhostDefaults VhostDefaults
	Limits        ClusterLimits
	// AccessChanged is called when somebody may have lost a permission, under the same rules as the methods of [Queues].
	AccessChanged func()
	// FinishMoves, unless it is nil, returns once the pending moves of a queue's dead letters have finished. It is called
	// under no lock.
	FinishMoves func(*Queue) error
	// ReplayHistory, unless it is nil, copies the history of an x-recent-history exchange along a binding that this node has
	// just added. It is called under no lock.
	ReplayHistory func(history *Queue, along Binding) error
	// Cluster, unless it is nil, is used in place of the Log. All effects of a change then come in Apply.
	Cluster Cluster
	Auditing
}

// Catalog holds a node's definitions. It is safe for concurrent use.
type Catalog struct {
	Editor
	committer committer
	queues    Queues
	logger    *slog.Logger
	options   Options

	mutation  chan struct{} // the mutation mutex, as a channel, so that a goroutine that waits for it counts as idle in testing/synctest
	turnBase  uint64        // the revision at which the turn was taken; guarded by the mutation mutex
	loneEntry atomic.Pointer[loneEntry]
	deletions sync.Map // for each *Queue that this node is deleting, a channel that is closed when that is over

	lock    stripedLock
	state   state         // guarded by lock
	version atomic.Uint64 // advances with each change of state, so that readers can cache results

	hashQueue        hashQueue
	defaultSecrets   map[string]func() (secret, error) // of the users among the VhostDefaults
	scramKeysLearned chan struct{}
	activity         Activity
	shovelsChanged   chan struct{}
	clusterState
}

// New returns an empty catalog. Apply a snapshot and the log's batches to it, and then Start it.
func New(log Log, queues Queues, options Options) *Catalog {
	c := &Catalog{committer: options.Cluster, queues: queues, logger: options.Logger, options: options, mutation: make(chan struct{}, 1)}
	if options.Cluster == nil {
		c.committer = newLoneCommitter(c, log)
	}
	c.catalog = c
	c.lock.stripes = newStripes()
	c.defaultSecrets = c.hashDefaultPasswords()
	c.shovelsChanged, c.scramKeysLearned = make(chan struct{}, 1), make(chan struct{}, 1)
	c.remoteOwner = &Access{exclusive: map[*Queue]struct{}{}}
	c.state.vhosts, c.state.users, c.state.parameters = map[string]*vhost{}, map[string]*user{}, map[string]string{}
	c.version.Store(1) // so that zero can mean an empty cache
	return c
}

// Start ends a replay, by working out what the policies mean for each queue and exchange.
func (c *Catalog) Start() {
	for _, v := range c.Vhosts() {
		c.applyPolicies(v.Name, nil)
	}
	c.started = true
}

// Apply carries out a committed batch, and keeps no reference to it. If any of its records cannot
// be read, nothing changes.
func (c *Catalog) Apply(batch []byte) error {
	if own := c.loneEntry.Load(); own != nil && bytes.Equal(own.batch, batch) {
		c.apply(own.changes)
		return nil
	}
	changes, err := decode(batch)
	if err != nil || len(changes) == 0 {
		return err
	}
	if mark, stamped := changes[0].(*stamp); stamped { // an entry of a cluster's log
		if mark.revision == c.Applied()+1 {
			c.noteOutcomes(changes)
			c.applyWithEffects(changes, mark.revision)
		}
	} else if mark, stamped := changes[len(changes)-1].(*stamp); stamped { // its snapshot
		c.applyWithEffects(changes, mark.revision)
	} else {
		c.apply(changes)
	}
	return nil
}

func (c *Catalog) apply(changes []change) {
	if len(changes) == 0 {
		return
	}
	c.lock.lockAll()
	defer c.lock.unlockAll()
	for _, ch := range changes {
		ch.apply(&c.state)
	}
	c.version.Add(1)
	if slices.ContainsFunc(changes, affectsShovels) {
		notify.Signal(c.shovelsChanged)
	}
}

// Version rises with each change of any definition, so that what has been looked up can be kept until it does. It is never zero.
func (c *Catalog) Version() uint64 { return c.version.Load() }

// read runs look under the state lock.
func (c *Catalog) read(look func()) {
	stripe := c.lock.pick()
	stripe.RLock()
	defer stripe.RUnlock()
	look()
}

// Queues lists the queues of all vhosts, oldest first, with the hidden ones of exchanges.
func (c *Catalog) Queues() []*Queue {
	var all []*Queue
	c.read(func() {
		for _, v := range c.state.vhosts {
			all = v.appendQueues(all)
		}
	})
	slices.SortFunc(all, byID)
	return all
}
