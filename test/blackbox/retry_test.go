package blackbox

import (
	"slices"
	"testing"
	"time"
)

const (
	retryType = "x-delayed-retry-type"
	retryMin  = "x-delayed-retry-min"
	retryMax  = "x-delayed-retry-max"
)

var noRetry = onAll("RabbitMQ 4.2 requeues at once")

func TestRetryBacksOffUntilTheLimit(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		const step, limit = brief / 3, 3
		queue, dead := ch.withDeadLetters(k.withTime(retryMin, step).with(deliveryLimit, limit), "")
		worker := ch.consume(queue, nil)
		ch.send(queue, carrying(persistent("job"), "tenant", "acme"))
		job := worker.expect("job")
		for attempt := 1; attempt <= limit; attempt++ {
			start := time.Now()
			must(t, job.Nack(false, true))
			job = worker.expect("job'")
			notBefore(t, "retry", start.Add(time.Duration(attempt)*step))
			expectReturns(t, job, attempt)
		}
		must(t, job.Nack(false, true))
		letter := ch.get(dead)
		equal(t, "deaths", deaths(letter), []death{{queue, "delivery_limit", 1}})
		equal(t, "own header", letter.Headers["tenant"], "acme")
	})
}

func TestRetryTypeChoosesWhichReturnsWait(t *testing.T) {
	all := []string{"nack", "recover", "reject", "close", "drop"}
	for name, waiting := range map[string][]string{"": all, "all": all, "returned": all[:2], "failed": all[2:], "disabled": nil} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
				for _, way := range all {
					// The wrong choice either comes early or never comes.
					k, wait := k.withTime(retryMin, distant), time.Duration(0)
					if slices.Contains(waiting, way) {
						k.args[retryMin], wait = (brief / 3).Milliseconds(), brief/3
					}
					if name != "" {
						k = k.with(retryType, name)
					}
					queue, worker := ch.queue(k, way), connect(t)
					job := worker.get(queue)
					successor, start := ch.consumeAutoAck(queue), time.Now()
					must(t, returns[way](worker, job))
					successor.expect(way + "'")
					notBefore(t, "retry after "+way, start.Add(wait))
				}
			})
		})
	}
}

func TestEveryReturnLengthensTheWaitUpToTheMaximum(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		k = k.with(retryType, "returned").withTime(retryMin, brief).withTime(retryMax, 2*brief).with(deliveryLimit, -1)
		const rejects = int(2 * waitLimit / brief) // without the maximum, the wait would outlast the test
		worker := ch.consume(ch.queue(k, "job"), nil)
		for range rejects {
			must(t, worker.next().Reject(true))
		}
		job, start := worker.next(), time.Now()
		must(t, job.Nack(false, true))
		expectReturns(t, worker.next(), rejects+1)
		notBefore(t, "retry", start.Add(2*brief))
	})
}

func TestWaitingRetryHoldsUpNothing(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.withTime(retryMin, distant), "waiting rejected")
		ch.prefetch(1)
		worker := ch.consume(queue, nil)
		must(t, worker.expect("waiting").Nack(false, true))
		must(t, worker.expect("rejected").Reject(false))
		ch.expectQueue(dead, "rejected")
		ch.expectQueue(queue, "")
		equal(t, "messages purged", ch.purge(queue), 1)
	})
}

func TestLastAttemptIsDeadLetteredWithoutWaiting(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.withTime(retryMin, distant).with(deliveryLimit, 0), "job")
		must(t, ch.get(queue).Nack(false, true))
		ch.expectQueue(dead, "job")
	})
}

func TestRetryGoesAheadOfTheBacklogOfItsPriority(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.withTime(retryMin, brief).with(maxPriority, 9), "low")
		ch.send(queue, ranked("retried", 5), ranked("backlog", 5))
		retried := ch.get(queue)
		ch.send(queue, ranked("urgent", 9))
		must(t, retried.Nack(false, true))
		ch.expectReady(queue, 4)
		ch.hold(queue, "urgent")
		expectReturns(t, ch.get(queue), 1)
		ch.expectQueue(queue, "backlog low")
	})
}

func TestRetryWaitsFromTheCommit(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		queue, tx := ch.queue(k.withTime(retryMin, brief), "job"), ch.transactional()
		job := tx.get(queue)
		successor := ch.consume(queue, nil)
		must(t, job.Nack(false, true))
		must(t, tx.TxRollback())
		must(t, job.Nack(false, true))
		time.Sleep(brief / 2)
		start := time.Now()
		must(t, tx.TxCommit())
		expectReturns(t, successor.next(), 1)
		notBefore(t, "retry", start.Add(brief))
	})
}

func TestMessageThatExpiresWhileItWaitsIsNotRetried(t *testing.T) {
	eachKind(t, noRetry, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.withTime(retryMin, 2*brief), "")
		worker := ch.consume(queue, nil)
		ch.send(queue, expiring(persistent("job"), brief))
		must(t, worker.expect("job").Nack(false, true))
		equal(t, "deaths", deaths(ch.get(dead)), []death{{queue, "expired", 1}})
		ch.put(queue, "next")
		worker.expect("next")
	})
}
