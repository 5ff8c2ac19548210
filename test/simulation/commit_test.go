package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

var inputs = []string{"a", "b", "c"} // one in each shard

// passOn publishes each delivery of all the inputs to "out" and acks it, many in a transaction, until it fails or is stopped.
func (w *world) passOn(c *client, stop <-chan struct{}) error {
	var inboxes []*inbox
	err := c.selectTransactions()
	for _, queue := range inputs {
		in, failed := c.consume(amqpwire.BasicConsume{Queue: queue}, 1)
		inboxes, err = append(inboxes, in), cmp.Or(err, failed)
	}
	for err == nil && !closed(stop) {
		time.Sleep(w.upTo(50 * time.Millisecond))
		for _, in := range inboxes {
			got, _ := in.take()
			for _, d := range got {
				c.publish("", "out", d.id)
			}
			c.settle(got, ack)
		}
		err = c.commit()
	}
	return errors.Join(err, c.close())
}

func TestCommitsThatAckInManyShardsPassEachMessageOnOnce(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*seeds+1)/2; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, uint64(seed), 3, func(w *world) {
				var want []id
				for i, queue := range inputs {
					w.declare(queue, "x-delivery-limit", 0)
					want = append(want, w.other().fill(queue, uint32(i), 1000)...)
				}
				w.declare("out")
				var workers sync.WaitGroup
				working, end := context.WithCancel(context.Background())
				stop := working.Done()
				defer workers.Wait()
				defer end()
				for _, m := range w.all() {
					workers.Go(func() {
						for ; !closed(stop); time.Sleep(20 * time.Millisecond) {
							if c, err := connect(m.server()); err == nil {
								_ = w.passOn(c, stop) // a commit may be refused
							}
						}
					})
				}
				for range 10 {
					time.Sleep(w.upTo(500 * time.Millisecond))
					switch m := w.other(); w.intN(4) {
					case 0:
						w.cutOff(m, w.upTo(4*time.Second))
					case 1:
						w.net.Reset(m.name, w.other(m).name)
					case 2:
						from := w.intN(3)
						_ = m.relocateQueues(uint32(1+from), uint32(1+(from+1+w.intN(2))%3)) // it may have no lease yet
					default:
						ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
						_ = m.node().Drain(ctx, m.name, ignoreProgress)
						cancel()
						w.must(m.node().Resume(context.Background(), m.name, ignoreProgress))
					}
				}
				w.await("end of the work", func() string {
					c := w.other().connect()
					defer c.close()
					if n, err := c.count("out"); n < len(want) {
						return fmt.Sprint(n, " are out: ", err)
					}
					return ""
				})
				time.Sleep(time.Second) // for any that would go twice
				end()
				workers.Wait()

				got := idsOf(w.drain("out"))
				slices.SortFunc(got, func(a, b id) int {
					return cmp.Or(cmp.Compare(a.publisher, b.publisher), cmp.Compare(a.number, b.number))
				})
				if !slices.Equal(got, want) {
					t.Errorf("%d went in, and %d came out, %d of them different", len(want), len(got), len(slices.Compact(got)))
				}
			})
		})
	}
}

func TestAPreparedMessageOutlastsItsLeaderAndReturnsIfNoCommitComes(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		for _, queue := range inputs {
			w.declare(queue, "x-delivery-limit", 0)
		}
		committing, preparing, dying := w.leaderOf("a"), w.leaderOf("b"), w.leaderOf("c")
		a, b := committing.fill("a", 1, 1), preparing.fill("b", 2, 1)
		c := dying.connect()
		w.must(c.selectTransactions())
		for _, queue := range []string{"a", "b"} {
			in, err := c.subscribe(queue)
			w.must(err)
			c.settle(in.gather(), ack)
		}
		w.net.Cut(dying.name, committing.name)
		c.send(&amqpwire.TxCommit{})
		c.flush()
		time.Sleep(200 * time.Millisecond)
		dying.powerOff()
		w.net.Heal()
		w.must(dying.start())
		w.awaitHealth()
		preparing.stop()

		w.wantQueue("a", a)
		w.wantQueue("b", nil)
		time.Sleep(time.Minute)
		w.wantQueue("b", b)
	})
}

// The node reads the commit as soon as it has its lease back, when no shard has had a leader for long, or can have one yet.
func TestATransactionThatWasBlockedCommitsWhenTheOthersReturn(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q")
		c, others := w.named("n3").connect(), w.all()[:2]
		w.must(c.selectTransactions())
		c.publish("", "q", id{1, 1})
		w.must(c.commit())
		for _, m := range others {
			m.powerOff()
		}
		time.Sleep(3 * time.Second)
		c.publish("", "q", id{1, 2})
		committed := make(chan error)
		go func() { committed <- c.commit() }()
		time.Sleep(15 * time.Second)
		w.want("why it is blocked", c.blockedBy(), membership.CutOff)
		for _, m := range others {
			m.boot(false)
		}
		w.must(<-committed)
		w.wantQueue("q", []id{{1, 1}, {1, 2}})
	})
}
