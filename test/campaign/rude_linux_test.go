package campaign

import (
	"flag"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var rude = flag.Duration("rude", 0, "run TestRudeClients, each manner for this long")

const (
	watermark = "vm_memory_high_watermark.absolute = 256MiB\n"
	// ceiling is the most resident MiB that pass. At giveUp the node is killed, for the machine's sake.
	ceiling, giveUp = 2 * 256, 1200
)

var goodFlows = []flow{
	plainFlow,
	{name: "several frames", burst: 1, size: 200 << 10, arguments: amqp.Table{"x-queue-type": "quorum"}},
	{name: "transactions", burst: 5, size: 512, transacted: true},
}

// Each manner meets a node of its own. Half of the clients come by TLS.
func TestRudeClients(t *testing.T) {
	if *rude == 0 {
		t.Skip("needs -rude")
	}
	binary := build(t)
	for _, m := range manners {
		t.Run(m.name, func(t *testing.T) {
			n := &node{t: t, binary: binary, config: watermark}
			plain, secure := n.withEveryListener()
			if m.prepare != nil {
				m.prepare(n)
			}
			tr := startTraffic(n, goodFlows...)
			tr.startKafka()
			tr.every(200*time.Millisecond, "churn", n.churn)
			tr.every(200*time.Millisecond, "a new HTTP client", func(int) error {
				defer web.CloseIdleConnections()
				return n.call("PUT", "/api/queues/%2F/web", object{"durable": true}, nil)
			})
			n.peakMemory()

			stop := m.begin(plain, secure)
			peak := n.watchMemory(*rude / 2)
			before := tr.received()
			peak = max(peak, n.watchMemory(*rude/2))
			var worst time.Duration
			for i, a := range tr.tallies {
				_, received, waited := a.progress()
				worst = max(worst, waited)
				if received == before[i] {
					t.Errorf("%s made no progress in the second half", a.name)
				}
			}
			acts := stop()
			t.Logf("peak %.0f MiB; %d acts went through; the longest wait for a confirm was %v", peak, acts, worst.Round(time.Millisecond))
			if peak > ceiling {
				t.Errorf("more than %d MiB were resident", ceiling)
			}
			tr.finish()
			n.stop()
		})
	}
}

// begin sets the clients going. stop says how many acts met no error.
func (m manner) begin(by ...*endpoints) (stop func() int64) {
	var clients sync.WaitGroup
	var acts atomic.Int64
	var over atomic.Bool
	for i := range m.clients {
		clients.Go(func() {
			for again := true; again; again = m.storm && !over.Load() {
				c := m.act(by[i%len(by)], i/len(by))
				if c.err == nil {
					acts.Add(1)
				}
				if m.storm {
					c.close()
				}
			}
		})
	}
	return func() int64 {
		over.Store(true)
		for _, d := range by {
			d.hangUp()
		}
		clients.Wait()
		return acts.Load()
	}
}

// watchMemory gives the most MiB that are resident over some time.
func (n *node) watchMemory(span time.Duration) (peak float64) {
	n.t.Helper()
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if !n.running() {
			n.t.Fatalf("the node ended with %v", n.cmd.ProcessState)
		}
		peak = max(peak, n.peakMemory())
		if peak > giveUp {
			n.end()
			n.t.Fatalf("%.0f MiB were resident", peak)
		}
	}
	return peak
}

func (tr *traffic) received() (counts []int) {
	for _, a := range tr.tallies {
		a.mu.Lock()
		counts = append(counts, a.received)
		a.mu.Unlock()
	}
	return counts
}
