package shovel

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// reconcileEvery bounds how long a node that has lost its lease holds its sources' messages, which the next node
	// needs.
	reconcileEvery = 100 * time.Millisecond
	// saveEvery bounds what a stream's shovel repeats after a crash, beside what was in flight.
	saveEvery = 500 * time.Millisecond
)

// Options are all required.
type Options struct {
	Logger  *slog.Logger
	Version string
	// Adopt serves AMQP on a socket, for a user who need not log in.
	Adopt func(socket net.Conn, who catalog.Principal)
	// KeyPair reads a certificate and its key.
	KeyPair func(certFile, keyFile, password string) (*tls.Certificate, error)
}

// Supervisor runs the shovels that are assigned to this node.
type Supervisor struct {
	broker  *broker.Broker
	catalog *catalog.Catalog
	options Options

	ctx         context.Context
	cancel      context.CancelFunc
	workers     sync.WaitGroup
	catalogWork chan struct{}
	saving      sync.Mutex // keeps older progress from overtaking newer

	mu      sync.Mutex
	entries map[key]*entry
}

type key struct{ vhost, name string }

func keyOf(s catalog.Shovel) key { return key{s.Vhost, s.Name} }

// An entry is what the supervisor knows of one edition of a shovel. Supervisor.mu guards it.
type entry struct {
	edition uint64
	spec    definitions.Shovel
	invalid error
	noticed time.Time
	runner  *runner // or nil; it may be of an earlier edition
	// remoteLength is the latest attempt to count its source on another broker, or nil.
	remoteLength *remoteLength
}

// Start begins to run shovels, as they come and go.
func Start(b *broker.Broker, options Options) *Supervisor {
	sup := &Supervisor{broker: b, catalog: b.Catalog(), options: options, catalogWork: make(chan struct{}, 1), entries: map[key]*entry{}}
	sup.ctx, sup.cancel = context.WithCancel(context.Background())
	b.SetShovelReporter(sup.report)
	sup.workers.Go(sup.supervise)
	sup.workers.Go(sup.writeCatalog)
	return sup
}

// Close stops the shovels, and waits until they have stored their progress, but not for a log that has stalled. The
// channel is closed once all goroutines have ended, which is soon after the broker's Close at the latest.
func (sup *Supervisor) Close() <-chan struct{} {
	sup.cancel()
	exited := make(chan struct{})
	go func() {
		sup.workers.Wait()
		close(exited)
	}()
	select {
	case <-exited:
	case <-time.After(stopTimeout + time.Second):
	}
	return exited
}

func (sup *Supervisor) supervise() {
	for sup.ctx.Err() == nil {
		var tick <-chan time.Time
		switch busy, changing := sup.reconcile(); {
		case changing || busy && sup.broker.Cluster() != nil:
			tick = time.After(clock.UntilTick(reconcileEvery))
		case busy:
			tick = time.After(clock.UntilTick(saveEvery))
		}
		notify.Signal(sup.catalogWork)
		select {
		case <-tick:
		case <-sup.catalog.ShovelsChanged():
		case <-sup.ctx.Done():
		}
	}
}

// reconcile starts and stops runners to match the catalog. It says whether there are shovels, and whether one is
// stopping.
func (sup *Supervisor) reconcile() (busy, changing bool) {
	sup.mu.Lock()
	defer sup.mu.Unlock()
	wanted, defined := map[key]catalog.Shovel{}, map[key]bool{}
	for _, s := range sup.catalog.Shovels() {
		defined[keyOf(s)] = true
		if sup.checkRunnable(s, sup.entryLocked(s)) == nil && sup.owns(s) && !sup.mustHandOver(s) {
			wanted[keyOf(s)] = s
		}
	}
	for k, e := range sup.entries {
		s, runs := wanted[k]
		if e.runner != nil && e.runner.exited.Load() {
			e.runner, s, runs = nil, catalog.Shovel{}, false // s was read before the runner's last save
			changing = true
		}
		switch r := e.runner; {
		case r == nil && runs:
			e.runner = newRunner(sup, s, e.spec)
			sup.workers.Go(e.runner.run)
		case r == nil && !defined[k]:
			delete(sup.entries, k)
		case r == nil:
		case !runs || !r.isFor(s):
			r.stop()
			changing = true
		default:
			r.sample()
		}
	}
	return len(sup.entries) > 0, changing
}

// entryLocked returns a shovel's entry, which it creates or updates as needed. The caller holds Supervisor.mu.
func (sup *Supervisor) entryLocked(s catalog.Shovel) *entry {
	e := sup.entries[keyOf(s)]
	if e == nil {
		e = new(entry)
		sup.entries[keyOf(s)] = e
	}
	if e.noticed.IsZero() || e.edition != s.Edition {
		e.edition, e.noticed, e.remoteLength = s.Edition, time.Now(), nil
		e.spec, e.invalid = definitions.ParseShovel(s.Value)
	}
	return e
}

// checkRunnable returns the reason why no node may run a shovel, if there is one.
func (sup *Supervisor) checkRunnable(s catalog.Shovel, e *entry) error {
	if e.invalid != nil {
		return e.invalid
	}
	return sup.catalog.CheckDefiner(s.Definer, s.Vhost, e.spec.UsesKey())
}

func (sup *Supervisor) runners() (all []*runner) {
	sup.mu.Lock()
	defer sup.mu.Unlock()
	for _, e := range sup.entries {
		if e.runner != nil {
			all = append(all, e.runner)
		}
	}
	return all
}

// writeCatalog assigns shovels and stores their progress. It has its own goroutine, since that may wait for a majority.
func (sup *Supervisor) writeCatalog() {
	for saved := time.Now(); ; {
		select {
		case <-sup.catalogWork:
		case <-sup.ctx.Done():
			return
		}
		sup.assign()
		if time.Since(saved) >= saveEvery*9/10 { // a tick may come a little early
			saved = time.Now()
			sup.save(sup.runners()...)
		}
	}
}

// save stores the progress of some runners. If it cannot, the next call will, or some messages are sent twice.
func (sup *Supervisor) save(runners ...*runner) {
	sup.saving.Lock()
	defer sup.saving.Unlock()
	var shovels []catalog.Shovel
	for _, r := range runners {
		if !r.exited.Load() {
			s := r.shovel
			r.mu.Lock()
			s.Progress, s.Partitions = r.progress, slices.Clone(r.partitions)
			r.mu.Unlock()
			shovels = append(shovels, s)
		}
	}
	if !sup.leased() {
		return
	}
	if err := sup.catalog.SaveProgress(shovels...); err != nil {
		sup.options.Logger.Warn("the progress of shovels was not stored", "cause", err.Error())
	}
}
