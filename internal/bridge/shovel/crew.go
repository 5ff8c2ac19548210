package shovel

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// reviewEvery bounds how long a node that has lost its lease keeps its sources' messages from the next.
	reviewEvery = 100 * time.Millisecond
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

// Crew runs a node's share of the shovels.
type Crew struct {
	broker  *broker.Broker
	catalog *catalog.Catalog
	options Options

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	chores  chan struct{}
	saving  sync.Mutex // keeps older progress from overtaking newer

	mu     sync.Mutex
	roster map[key]*entry
}

type key struct{ vhost, name string }

func keyOf(s catalog.Shovel) key { return key{s.Vhost, s.Name} }

// An entry is what the crew knows of one edition of a shovel. The crew's mutex guards it.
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
func Start(b *broker.Broker, options Options) *Crew {
	c := &Crew{broker: b, catalog: b.Catalog(), options: options, chores: make(chan struct{}, 1), roster: map[key]*entry{}}
	c.life, c.end = context.WithCancel(context.Background())
	b.SetShovelReporter(c.report)
	c.workers.Go(c.supervise)
	c.workers.Go(c.keepBooks)
	return c
}

// Close ends the shovels, and waits until they have stored their progress, but not for a log that has stalled. The
// channel is closed once nothing is left of them, which is soon after the broker's Close at the latest.
func (c *Crew) Close() <-chan struct{} {
	c.end()
	gone := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-time.After(partingTime + time.Second):
	}
	return gone
}

func (c *Crew) supervise() {
	for c.life.Err() == nil {
		var tick <-chan time.Time
		switch busy, changing := c.review(); {
		case changing || busy && c.broker.Cluster() != nil:
			tick = time.After(clock.UntilTick(reviewEvery))
		case busy:
			tick = time.After(clock.UntilTick(saveEvery))
		}
		notify.Signal(c.chores)
		select {
		case <-tick:
		case <-c.catalog.ShovelsChanged():
		case <-c.life.Done():
		}
	}
}

// review brings the runners into line with the catalog. It says whether there are shovels, and whether one is stopping.
func (c *Crew) review() (busy, changing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted, defined := map[key]catalog.Shovel{}, map[key]bool{}
	for _, s := range c.catalog.Shovels() {
		defined[keyOf(s)] = true
		if c.impediment(s, c.enrol(s)) == nil && c.holds(s) && !c.yields(s) {
			wanted[keyOf(s)] = s
		}
	}
	for k, e := range c.roster {
		s, runs := wanted[k]
		if e.runner != nil && e.runner.gone.Load() {
			e.runner, s, runs = nil, catalog.Shovel{}, false // s was read before the runner's last save
			changing = true
		}
		switch r := e.runner; {
		case r == nil && runs:
			e.runner = newRunner(c, s, e.spec)
			c.workers.Go(e.runner.run)
		case r == nil && !defined[k]:
			delete(c.roster, k)
		case r == nil:
		case !runs || !r.isFor(s):
			r.stop()
			changing = true
		default:
			r.sample()
		}
	}
	return len(c.roster) > 0, changing
}

// enrol needs the mutex.
func (c *Crew) enrol(s catalog.Shovel) *entry {
	e := c.roster[keyOf(s)]
	if e == nil {
		e = new(entry)
		c.roster[keyOf(s)] = e
	}
	if e.noticed.IsZero() || e.edition != s.Edition {
		e.edition, e.noticed, e.remoteLength = s.Edition, time.Now(), nil
		e.spec, e.invalid = definitions.ParseShovel(s.Value)
	}
	return e
}

// impediment is why no node may run a shovel, if so.
func (c *Crew) impediment(s catalog.Shovel, e *entry) error {
	if e.invalid != nil {
		return e.invalid
	}
	return c.catalog.CheckDefiner(s.Definer, s.Vhost, e.spec.UsesKey())
}

func (c *Crew) runners() (all []*runner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.roster {
		if e.runner != nil {
			all = append(all, e.runner)
		}
	}
	return all
}

// keepBooks makes the changes to the catalog, which may have to wait for a majority.
func (c *Crew) keepBooks() {
	for saved := time.Now(); ; {
		select {
		case <-c.chores:
		case <-c.life.Done():
			return
		}
		c.assign()
		if time.Since(saved) >= saveEvery*9/10 { // a tick may come a little early
			saved = time.Now()
			c.save(c.runners()...)
		}
	}
}

// save stores the progress of some runners. If it cannot, the next call will, or some messages are sent twice.
func (c *Crew) save(runners ...*runner) {
	c.saving.Lock()
	defer c.saving.Unlock()
	var shovels []catalog.Shovel
	for _, r := range runners {
		if !r.gone.Load() {
			s := r.shovel
			s.Progress = r.progressNow()
			shovels = append(shovels, s)
		}
	}
	if !c.leased() {
		return
	}
	if err := c.catalog.SaveProgress(shovels...); err != nil {
		c.options.Logger.Warn("the progress of shovels was not stored", "cause", err.Error())
	}
}
