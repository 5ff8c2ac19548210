package blackbox

import (
	"testing"
	"time"
)

const messageTTL = "x-message-ttl"

func TestShorterOfTheTwoTTLsApplies(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		for _, ttl := range [][2]time.Duration{{brief, distant}, {distant, brief}} {
			queue, dead := ch.withDeadLetters(k.withTime(messageTTL, ttl[0]), "")
			mourner, start := ch.consumeAutoAck(dead), thisMillisecond()
			ch.send(queue, expiring(persistent("stale"), ttl[1]))
			equal(t, "deaths", deaths(mourner.expect("stale")), []death{{queue, "expired", 1}})
			notBefore(t, "expiry", start.Add(brief))
			ch.expectQueue(queue, "")
		}
	})
}

func TestEachMessageExpiresInItsOwnTime(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.withTime(messageTTL, brief), "")
		mourner := ch.consumeAutoAck(dead)
		for range 2 { // the second round finds a queue whose timer has run out
			ch.put(queue, "first")
			time.Sleep(brief / 2)
			start := thisMillisecond()
			ch.put(queue, "second")
			mourner.expect("first second")
			notBefore(t, "expiry", start.Add(brief))
		}
	})
}

func TestTimerFollowsTheHead(t *testing.T) {
	for name, behead := range map[string]func(*channel, string){
		"get":     func(c *channel, queue string) { c.hold(queue, "head") },
		"consume": func(c *channel, queue string) { c.prefetch(1); c.consume(queue, nil).expect("head") },
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
				queue, dead := ch.withDeadLetters(k, "")
				ch.send(queue, expiring(persistent("head"), distant), expiring(persistent("stale"), brief), persistent("tail"))
				behead(ch, queue)
				ch.expectQueue(dead, "stale")
				ch.expectQueue(queue, "tail")
			})
		})
	}
}

func TestTimerFollowsAHeadThatOverflows(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length", 2), "")
		ch.send(queue, expiring(persistent("head"), distant), expiring(persistent("stale"), brief), persistent("tail"))
		ch.expectQueue(dead, "head stale")
		ch.expectQueue(queue, "tail")
	})
}

func TestTimerIsSetAgainAfterAPurge(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "")
		ch.send(queue, expiring(persistent("purged"), distant))
		equal(t, "messages purged", ch.purge(queue), 1)
		ch.send(queue, expiring(persistent("stale"), brief))
		ch.expectQueue(dead, "stale")
	})
}

func TestMessageThatExpiredBehindTheHeadIsNeverDelivered(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "head")
		ch.send(queue, expiring(persistent("stale"), time.Millisecond), persistent("tail"))
		time.Sleep(brief)
		ch.expectReady(queue, 3)
		ch.consume(queue, nil).expect("head tail")
		ch.expectQueue(dead, "stale")
	})
}

func TestZeroTTLIsNowOrNever(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with(messageTTL, 0), "unawaited")
		ch.expectQueue(dead, "unawaited")
		ch.prefetch(1)
		worker := ch.consume(queue, nil)
		ch.put(queue, "awaited crowded")
		awaited := worker.expect("awaited")
		ch.expectQueue(dead, "crowded")
		must(t, awaited.Reject(true))
		ch.expectQueue(dead, "awaited")
	})
}

func TestUnacknowledgedMessageExpiresOnlyOnItsReturn(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "")
		worker := ch.consume(queue, nil)
		ch.send(queue, expiring(persistent("slow"), brief))
		slow := worker.expect("slow")
		time.Sleep(2 * brief)
		ch.expectQueue(dead, "")
		must(t, slow.Nack(false, true))
		equal(t, "deaths", deaths(ch.get(dead)), []death{{queue, "expired", 1}})
		ch.put(queue, "next")
		worker.expect("next")
	})
}

func TestRequeueSetsTheTimer(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "")
		worker, start := ch.consume(queue, nil), thisMillisecond()
		ch.send(queue, expiring(persistent("returned"), 2*brief))
		returned := worker.expect("returned")
		worker.cancel()
		ch.put(queue, "lasting")
		must(t, returned.Reject(true))
		ch.hold(dead, "returned")
		notBefore(t, "expiry", start.Add(2*brief))
		ch.expectQueue(queue, "lasting")
	})
}

func TestExpiryMakesRoom(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.refusingPast(1), "")
		ch.send(queue, expiring(persistent("stale"), brief))
		ch.expectReady(queue, 0)
		ch.put(queue, "fresh")
		ch.expectQueue(queue, "fresh")
	})
}

// awaitDeletion probes with publishes, since a passive declare would count as a use.
func (c *channel) awaitDeletion(queue string) {
	c.t.Helper()
	eventually(c.t, "returned", func() string {
		confirm, err := c.PublishWithDeferredConfirm("", queue, true, false, persistent("probe"))
		must(c.t, err)
		confirm.Wait() // one that meets the deletion may be nacked
		return c.returned()
	}, "probe")
}

func TestUnusedQueueExpiresWithoutDeadLetters(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		start := thisMillisecond()
		queue, dead := ch.withDeadLetters(k.withTime("x-expires", brief), "")
		ch.awaitDeletion(queue)
		notBefore(t, "deletion", start.Add(brief))
		equal(t, "queue exists", ch.hasQueue(queue), false)
		ch.expectQueue(dead, "")
	})
}

func TestUsePostponesAQueuesExpiry(t *testing.T) {
	// A use gives a time no later than its end, or the error for a queue that expired before it.
	type use func(*channel, string, kind) (time.Time, error)
	each(t, map[string]use{
		"get": func(c *channel, queue string, _ kind) (time.Time, error) {
			at := thisMillisecond()
			_, _, err := c.Get(queue, true)
			return at, err
		},
		"passive declare": func(c *channel, queue string, _ kind) (time.Time, error) {
			at := thisMillisecond()
			_, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
			return at, err
		},
		"redeclare": func(c *channel, queue string, k kind) (time.Time, error) {
			at := thisMillisecond()
			_, err := c.QueueDeclare(queue, k.durable, false, false, false, k.args)
			return at, err
		},
		"consumer": func(c *channel, queue string, _ kind) (time.Time, error) {
			if _, err := c.Consume(queue, "idle", true, false, false, false, nil); err != nil {
				return time.Time{}, err
			}
			time.Sleep(3 * brief)
			return thisMillisecond(), c.Cancel("idle", false)
		},
	}, func(t *testing.T, use use) {
		ch, k := connect(t), durable.withTime("x-expires", 2*brief)
		var queue string
		var used time.Time
		eventually(t, "error of the use", func() (err error) {
			queue = ch.queue(k, "")
			time.Sleep(brief)
			used, err = use(ch.unconfirmed(), queue, k)
			return err
		}, nil)
		ch.awaitDeletion(queue)
		notBefore(t, "deletion", used.Add(2*brief))
	})
}
