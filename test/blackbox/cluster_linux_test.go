package blackbox

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Every message goes to all of these queues, which lie in every shard. The work queues are consumed throughout,
// and the ledgers only at the end.
var (
	ledgers    = []string{"ledger1", "ledger2", "ledger3"}
	workQueues = []string{"work1", "work2", "work3"}
)

func TestThreeProcessesLoseNoConfirmedMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several elections")
	}
	onlyInProcess(t)
	t.Parallel()
	nodes := startProcesses(t, 3)
	tr := startTraffic(t, nodes)

	leader := nodes.leaderOf(ledgers[0])
	tr.on[leader].doomed.Store(true)
	leader.kill()
	tr.goesOn("after kill -9 of a leader", nodes.without(leader))
	leader.start()
	tr.rejoin(leader)

	leader = nodes.leaderOf(ledgers[1])
	leader.pause()
	tr.goesOn("after SIGSTOP of a leader", nodes.without(leader))
	leader.resume()
	nodes.awaitHealth()
	tr.goesOn("after SIGCONT", nodes)

	for _, p := range nodes {
		tr.on[p].doomed.Store(true)
		closed := tr.on[p].consuming.NotifyClose(make(chan *amqp.Error, 1))
		p.terminate()
		equal(t, "the code with which a stopping node closes", receive(t, "the close", closed).Code, amqp.ConnectionForced)
		tr.goesOn("after SIGTERM of "+p.name, nodes.without(p))
		p.start()
		tr.rejoin(p)
	}

	aMinorityConfirmsNothing(t, nodes)
	nodes.awaitHealth()
	tr.goesOn("with the majority back", nodes)
	tr.audit()
}

func aMinorityConfirmsNothing(t *testing.T, nodes processes) {
	left := nodes.leaderOf(ledgers[0])
	conn, ch := left.dial()
	_, err := ch.QueueDeclare("probes", true, false, false, false, nil)
	must(t, err)
	blockings := conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	for _, p := range nodes.without(left) {
		p.pause()
	}
	var probes []*amqp.DeferredConfirmation
	await(t, "the publisher is blocked", func() bool {
		probe, err := ch.PublishWithDeferredConfirm("", "probes", false, false, persistent(""))
		must(t, err)
		probes = append(probes, probe)
		return len(blockings) > 0
	})
	if reason := (<-blockings).Reason; !strings.Contains(reason, "majority") {
		t.Errorf("the publisher is blocked for %q", reason)
	}
	equal(t, "the node knows that it is cut off", left.status().CutOff, true)
	for i, probe := range probes {
		if probe.Acked() {
			t.Fatalf("a minority has confirmed publish %d", i)
		}
	}
	for _, p := range nodes.without(left) {
		p.resume()
	}
	for _, probe := range probes {
		await(t, "what waited is confirmed", probe.Acked)
	}
	q, err := ch.QueueDeclarePassive("probes", true, false, false, false, nil)
	must(t, err)
	equal(t, "probes in their queue", q.Messages, len(probes))
}

func (p *process) dial() (*amqp.Connection, *amqp.Channel) {
	p.t.Helper()
	conn, err := amqp.DialConfig("amqp://guest:guest@"+p.amqp, amqp.Config{Heartbeat: clusterPatience})
	must(p.t, err)
	p.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	ch, err := conn.Channel()
	must(p.t, err)
	must(p.t, ch.Confirm(false))
	return conn, ch
}

// A serial is all that a message says: its shift, and its number there.
type serial struct{ shift, number int }

func serialOf(d amqp.Delivery) (s serial) {
	_, _ = fmt.Sscan(string(d.Body), &s.shift, &s.number)
	return s
}

// A shift is a node's publisher and consumers, for as long as its process lives.
type shift struct {
	name      string
	consuming *amqp.Connection
	// doomed says that its node is being ended.
	doomed                    atomic.Bool
	sent, confirmed, consumed atomic.Int64
	// longestWait for a confirm is in milliseconds.
	longestWait atomic.Int64
}

type traffic struct {
	t          *testing.T
	nodes      processes
	shifts     []*shift
	on         map[*process]*shift
	over       atomic.Bool
	publishing sync.WaitGroup

	mu sync.Mutex
	// worked has, for each queue, what has been delivered, and whether ever without the mark of a redelivery.
	worked map[string]map[serial]bool
	faults []string
}

func startTraffic(t *testing.T, nodes processes) *traffic {
	tr := &traffic{t: t, nodes: nodes, on: map[*process]*shift{}, worked: map[string]map[serial]bool{}}
	_, ch := nodes[0].dial()
	for _, queue := range append(ledgers, workQueues...) {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		must(t, err)
		must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
		tr.worked[queue] = map[serial]bool{}
	}
	for _, p := range nodes {
		tr.beginShift(p)
	}
	t.Cleanup(func() {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, fault := range tr.faults {
			t.Error(fault)
		}
	})
	tr.goesOn("at the start", nodes)
	return tr
}

// fault keeps the first few until the test ends.
func (tr *traffic) fault(format string, args ...any) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if len(tr.faults) < 10 {
		tr.faults = append(tr.faults, fmt.Sprintf(format, args...))
	}
}

func (tr *traffic) beginShift(p *process) {
	s, number := &shift{name: p.name}, len(tr.shifts)
	tr.shifts, tr.on[p] = append(tr.shifts, s), s
	conn, ch := p.dial()
	s.consuming = conn
	must(tr.t, ch.Qos(20, 0, false))
	for _, queue := range workQueues {
		deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
		must(tr.t, err)
		go tr.work(s, queue, deliveries)
	}
	conn, ch = p.dial()
	tr.publishing.Go(func() { tr.publish(s, number, conn, ch) })
}

// publish keeps some messages in flight at any moment.
func (tr *traffic) publish(s *shift, number int, conn *amqp.Connection, ch *amqp.Channel) {
	const burst = 10
	for !tr.over.Load() {
		began := time.Now()
		var confirms []*amqp.DeferredConfirmation
		for range burst {
			confirm, err := ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, persistent(fmt.Sprint(number, s.sent.Add(1))))
			if err != nil {
				tr.cutOff(s, "the publisher")
				return
			}
			confirms = append(confirms, confirm)
			time.Sleep(time.Millisecond) // which leaves the machine to other tests
		}
		for _, confirm := range confirms {
			switch {
			case confirm.Wait():
				s.confirmed.Add(1)
			case conn.IsClosed():
				tr.cutOff(s, "the publisher")
				return
			default:
				tr.fault("%s refused a publish", s.name)
				return
			}
		}
		s.longestWait.Store(max(s.longestWait.Load(), time.Since(began).Milliseconds()))
	}
}

func (tr *traffic) cutOff(s *shift, who string) {
	if !s.doomed.Load() && !tr.over.Load() && tr.t.Context().Err() == nil {
		tr.fault("%s on %s was cut off", who, s.name)
	}
}

func (tr *traffic) work(s *shift, queue string, deliveries <-chan amqp.Delivery) {
	latest := map[int]int{} // by shift
	for d := range deliveries {
		m := serialOf(d)
		tr.mu.Lock()
		hadFirst := tr.worked[queue][m]
		tr.worked[queue][m] = hadFirst || !d.Redelivered
		tr.mu.Unlock()
		switch {
		case d.Redelivered:
		case hadFirst:
			tr.fault("%s gave %v twice without saying so", queue, m)
		case m.number < latest[m.shift]:
			tr.fault("%s gave %v after %d", queue, m, latest[m.shift])
		default:
			latest[m.shift] = m.number
		}
		_ = d.Ack(false) // if that fails, the deliveries end
		s.consumed.Add(1)
	}
	tr.cutOff(s, "a consumer")
}

// goesOn returns once the clients of some nodes have had new messages confirmed and delivered.
func (tr *traffic) goesOn(when string, nodes processes) {
	tr.t.Helper()
	var longest int64
	for _, p := range nodes {
		s := tr.on[p]
		sent, consumed := s.sent.Load(), s.consumed.Load()
		await(tr.t, "the clients of "+p.name+" go on "+when, func() bool { return s.confirmed.Load() > sent+30 && s.consumed.Load() > consumed+30 })
		longest = max(longest, s.longestWait.Swap(0))
	}
	tr.t.Logf("%s, the longest wait for a confirm was %d ms", when, longest)
}

func (tr *traffic) rejoin(p *process) {
	tr.t.Helper()
	tr.beginShift(p)
	tr.nodes.awaitHealth()
	tr.goesOn("with "+p.name+" back", tr.nodes)
}

// audit ends the traffic. Each ledger must have each shift's messages once and in order, up to the last
// confirmed one or beyond, and the work queues must have delivered those that were confirmed.
func (tr *traffic) audit() {
	t := tr.t
	tr.over.Store(true)
	var ended atomic.Bool
	go func() {
		tr.publishing.Wait()
		ended.Store(true)
	}()
	await(t, "every publish is answered", ended.Load)
	for i, ledger := range ledgers {
		_, ch := tr.nodes[i].dial()
		q, err := ch.QueueDeclarePassive(ledger, true, false, false, false, nil)
		must(t, err)
		deliveries, err := ch.Consume(ledger, "", true, false, false, false, nil)
		must(t, err)
		latest := make([]int, len(tr.shifts))
		for range q.Messages {
			m := serialOf(receive(t, "a message of "+ledger, deliveries))
			latest[m.shift]++
			equal(t, "the next in "+ledger, m, serial{m.shift, latest[m.shift]})
		}
		for number, s := range tr.shifts {
			if int64(latest[number]) < s.confirmed.Load() {
				t.Errorf("%s has %d of the %d that were confirmed to shift %d", ledger, latest[number], s.confirmed.Load(), number)
			}
		}
	}
	for _, queue := range workQueues {
		for number, s := range tr.shifts {
			for n := range int(s.confirmed.Load()) {
				await(t, fmt.Sprint(queue, " has delivered ", serial{number, n + 1}), func() bool {
					tr.mu.Lock()
					defer tr.mu.Unlock()
					_, delivered := tr.worked[queue][serial{number, n + 1}]
					return delivered
				})
			}
		}
	}
}
