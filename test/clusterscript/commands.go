package clusterscript

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var common = Commands{
	"advance": func(s *Step) { s.options["for"] = s.Words[0] }, // advance DURATION

	"form":  form,
	"start": start,
	"stop":  stop,
	"crash": func(s *Step) { s.machine(s.Words[0]).crash() },              // crash NODE: its power fails
	"kill":  func(s *Step) { s.Node().end(errCrashed) },                   // kill NODE: its process ends, and its machine stays on
	"wipe":  func(s *Step) { s.machine(s.Words[0]).disk = crashfs.New() }, // wipe NODE, which is not running
	"lead":  lead,

	"isolate": func(s *Step) { s.net.Isolate(s.Words[0]) },           // isolate NODE
	"cut":     func(s *Step) { s.net.Cut(s.Words[0], s.Words[1]) },   // cut FROM TO: stalls one direction
	"reset":   func(s *Step) { s.net.Reset(s.Words[0], s.Words[1]) }, // reset NODE NODE: breaks their connections
	"heal":    func(s *Step) { s.net.Heal() },                        // undoes isolate and cut
	"traffic": traffic,

	"hold-log":    holdLog,
	"release-log": func(s *Step) { s.machine(s.Words[0]).disk.SetHook(nil) },
	"flush":       func(s *Step) { s.Must(s.Node().Shard(s.Queue(s.Words[1]).Shard()).Flush()) }, // flush NODE QUEUE: its replica goes to disk

	// hold-catalog NODE has its catalog fall behind from the next declare on. It must not be the catalog's leader.
	"hold-catalog":    func(s *Step) { s.Node().catalogHeld.Store(true) },
	"release-catalog": func(s *Step) { s.Node().catalogHeld.Store(false) },

	"declare":  declare,
	"delete":   deleteQueue,
	"relocate": relocate,
	"publish":  publish,
	"contents": contents,
}

func (c *Cluster) machine(name string) *machine {
	if c.machines[name] == nil {
		c.machines[name] = &machine{name: name, net: c.net, disk: crashfs.New()}
	}
	return c.machines[name]
}

// Disk returns the disk of the node that the first word names.
func (s *Step) Disk() *crashfs.FS { return s.machine(s.Words[0]).disk }

// Node returns the running node that the first word names.
func (s *Step) Node() *Node { return s.running(s.Words[0]) }

func (s *Step) running(name string) *Node {
	n := s.machine(name).node
	if n == nil || !n.running.Load() {
		s.Fatalf("%s is not running", name)
	}
	return n
}

// Nodes returns the running nodes, in the order of their machines' names.
func (c *Cluster) Nodes() (nodes []*Node) {
	for _, name := range slices.Sorted(maps.Keys(c.machines)) {
		if n := c.machines[name].node; n != nil && n.running.Load() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Queue returns a queue from the catalog of the node that the first word names.
func (s *Step) Queue(name string) *catalog.Queue {
	q := s.Node().Catalog.Queue(vhost, name)
	if q == nil {
		s.Fatalf("%s knows no queue %s", s.Words[0], name)
	}
	return q
}

// form COUNT starts n1, and then has n2 and the rest join it, three seconds apart. n1 leads the
// catalog, and each node leads the data shard with its own number.
func form(s *Step) {
	count, err := strconv.Atoi(s.Words[0])
	s.Must(err)
	var settings membership.Settings
	for i := range count {
		name := fmt.Sprint("n", i+1)
		ready := s.boot(name, name, settings)
		time.Sleep(3*time.Second + 13*time.Millisecond) // nodes whose Raft ticks coincide would often split the vote
		if len(ready) == 0 {
			s.Fatalf("%s is not ready", name)
		}
		s.Must(<-ready)
		settings.Join = []string{"n1:1"}
	}
}

// start NODE [join=NODE,...] [name=NAME] [port=PORT] [advertise=ADDRESS] [secret=TEXT] [recover=yes]
func start(s *Step) {
	settings := membership.Settings{Recover: s.Flag("recover"), Advertised: s.Option("advertise")}
	for name := range strings.FieldsFuncSeq(s.Option("join"), func(r rune) bool { return r == ',' }) {
		settings.Join = append(settings.Join, name+":1")
	}
	ready := s.boot(s.Words[0], cmp.Or(s.Option("name"), s.Words[0]), settings)
	s.Go(func() (string, error) { return "ready", <-ready })
}

// boot starts a node on a machine. If it becomes ready and later stops by itself, that is an event.
func (s *Step) boot(on, name string, settings membership.Settings) <-chan error {
	m, n, ready := s.machine(on), newNode(), make(chan error, 1)
	settings.Network, settings.Address = s.net.Host(on), on+":"+cmp.Or(s.Option("port"), "1")
	settings.Secret = s.secret()
	options := membership.Options{Settings: settings, FS: m.disk, Name: name}
	m.node = n
	s.tasks.Go(func() {
		if err := n.open(s.Cluster, options); err != nil {
			n.end(err)
			ready <- n.close()
			return
		}
		ready <- nil
		<-n.Life.Done()
		if err := n.close(); !errors.Is(err, errStopped) && !errors.Is(err, errCrashed) {
			s.Event(on, "stopped: %v", err)
		}
	})
	return ready
}

func (s *Step) secret() []byte { return []byte("the cluster's secret " + s.Option("secret")) }

// Outsider returns what a program that is no node needs to call one. With unknown=NAME, DNS denies that name from then on.
func (s *Step) Outsider() (_ peernet.Network, secret []byte) {
	if name := s.Option("unknown"); name != "" {
		s.net.SetName(name)
	}
	return s.net.Host("outside"), s.secret()
}

// stop NODE is a planned stop.
func stop(s *Step) {
	n := s.Node()
	s.Go(func() (string, error) {
		n.StepDown()
		for _, q := range n.Resign() {
			s.Event(q.Name, "deleted by its node")
		}
		n.end(errStopped)
		<-n.closed
		return "stopped", nil
	})
}

// lead NODE SHARD... makes a node the leader of some shards, of which 0 is the catalog. It takes a second.
func lead(s *Step) {
	to := s.Node()
	s.options["for"] = "1s"
	for _, word := range s.Words[1:] {
		number, err := strconv.ParseUint(word, 10, 32)
		s.Must(err)
		for _, n := range s.Nodes() {
			_ = n.host.TransferLeadership(number, to.ID()) // it fails on all but the leader
		}
		s.tasks.Go(func() {
			time.Sleep(time.Second - time.Millisecond)
			if leader, _ := to.Leader(uint32(number)); leader != to.ID() {
				s.Event(s.String(), "error: node %d leads shard %d", leader, number)
			}
		})
	}
}

// declare NODE QUEUE... [shard=NUMBER] [transient=yes] [auto-delete=yes] [type=TYPE] [limit=MESSAGES] [single-active=yes]
// makes one change of the catalog. Its result is silent if every running node has the queues at that moment.
func declare(s *Step) {
	n, nodes, spec := s.Node(), s.Nodes(), catalog.QueueSpec{Durable: !s.Flag("transient"), AutoDelete: s.Flag("auto-delete")}
	if kind := s.Option("type"); kind != "" {
		spec.Arguments = spec.Arguments.With("x-queue-type", fieldtable.Text(kind))
	}
	if limit := s.Number("limit"); limit > 0 {
		spec.Arguments = spec.Arguments.With("x-max-length", fieldtable.Int64(int64(limit))).With("x-overflow", fieldtable.Text("reject-publish"))
	}
	if s.Flag("single-active") {
		spec.Arguments = spec.Arguments.With("x-single-active-consumer", fieldtable.Bool(true))
	}
	definitions := catalog.Definitions{Vhosts: []catalog.Vhost{{Name: vhost}}}
	for _, spec.Name = range s.Words[1:] {
		definitions.Queues = append(definitions.Queues, catalog.In[catalog.QueueSpec]{Vhost: vhost, Spec: spec})
	}
	n.nextShard.Store(uint32(s.Number("shard")))
	s.Go(func() (string, error) {
		err := n.Catalog.Define(definitions)
		if err == nil {
			err = n.AwaitPropagation()
		}
		var lacking []string
		for _, other := range nodes {
			if other.Catalog.Queue(vhost, spec.Name) == nil {
				lacking = append(lacking, fmt.Sprintf("%s, which %s", other.Name(), other.LeaseState()))
			}
		}
		if lacking == nil {
			return "", err
		}
		return "done without " + strings.Join(lacking, " and "), err
	})
}

// LeaseState says in words whether the node has a lease.
func (n *Node) LeaseState() string {
	if n.Leased() {
		return "has a lease"
	}
	return "has no lease"
}

// delete NODE QUEUE
func deleteQueue(s *Step) {
	n, q := s.Node(), s.Queue(s.Words[1])
	s.Go(func() (string, error) {
		_, err := n.Catalog.DeleteQueues([]*catalog.Queue{q})
		return "", err
	})
}

// relocate NODE QUEUE to=SHARD begins a relocation.
func relocate(s *Step) {
	n, q, to := s.Node(), s.Queue(s.Words[1]), uint32(s.Number("to"))
	s.Go(func() (string, error) {
		return "", n.Catalog.Place([]*catalog.Queue{q}, func(_ *catalog.Queue, p catalog.Placement) catalog.Placement {
			p.To = to
			return p
		})
	})
}

// publish NODE QUEUE BATCH... [size=BYTES] [quiet=yes] sends batches, each a list of bodies such as a,b,c. The
// outcome of each message is an event, unless it is quiet and confirmed.
func publish(s *Step) {
	n, q, quiet := s.Node(), s.Queue(s.Words[1]), s.Flag("quiet")
	source := s.Words[0] + " " + q.Name
	for _, word := range s.Words[2:] {
		bodies := strings.Split(word, ",")
		n.Forwarder.Sender(q.Shard()).Send(s.Batch(q, bodies), func(refused []uint64, lost bool) {
			for i, body := range bodies {
				switch {
				case lost:
					s.Event(source, "lost %s", body)
				case slices.Contains(refused, uint64(i+1)):
					s.Event(source, "refused %s", body)
				case !quiet:
					s.Event(source, "confirmed %s", body)
				}
			}
		})
	}
}

// Batch returns persistent messages for a queue, padded to the step's size= option. Their tokens count from 1.
func (s *Step) Batch(q *catalog.Queue, bodies []string) *shard.Batch {
	batch, target := new(shard.Batch), shard.Target{Persistent: q.Durable}
	target.Queue, target.Guarded = q.ID, q.Settings().RejectPublish
	for i, body := range bodies {
		padded := append([]byte(body), make([]byte, max(s.Number("size")-len(body), 0))...)
		m := message.Message{Time: clock.Now(), Properties: []byte{0, 0}, Body: padded}
		batch.Enqueue(&m, []shard.Target{target}, shard.Check{Token: uint64(i + 1)})
	}
	return batch
}

// Unpad returns a body as the script wrote it.
func Unpad(body []byte) string { return string(bytes.TrimRight(body, "\x00")) }

// contents NODE QUEUE lists a queue's ready messages. It reads them from whichever node leads the shard in which
// NODE has the queue, and not over the network.
func contents(s *Step) {
	q := s.Queue(s.Words[1])
	for _, n := range s.Nodes() {
		replica := n.Shard(q.Shard())
		if replica == nil {
			continue
		}
		browser, err := replica.Browse(q.ID, shard.Ready, nil)
		if errors.Is(err, shard.ErrElsewhere) {
			continue
		}
		s.Must(err)
		var bodies []string
		for more := true; more; {
			var block []shard.BrowsedMessage
			block, more, err = browser.Next(nil)
			s.Must(err)
			for _, m := range block {
				bodies = append(bodies, Unpad(m.Message.Message().Body))
			}
		}
		browser.Close()
		line := cmp.Or(strings.Join(bodies, " "), "empty")
		if state, _ := replica.Inspect(q.ID); state.Unsettled() > 0 {
			line += fmt.Sprintf(", and %d unsettled", state.Unsettled())
		}
		s.Printf("%s: %s", q.Name, line)
		return
	}
	s.Printf("%s: no node serves it", q.Name)
}

// traffic NODE... shows the whole MiB that have been sent to each since it was last shown.
func traffic(s *Step) {
	for _, name := range s.Words {
		s.Printf("%s was sent %d MiB", name, s.net.TakeSentTo(name)>>20)
	}
}

// hold-log NODE has each sync of its commit loop take a second, until release-log NODE.
func holdLog(s *Step) {
	s.machine(s.Words[0]).disk.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Sync && bytes.Contains(debug.Stack(), []byte("wal.(*Log).commit")) {
			time.Sleep(time.Second)
		}
		return nil
	})
}
