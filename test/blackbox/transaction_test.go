package blackbox

import (
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func TestTransactionModeRules(t *testing.T) {
	t.Parallel()
	const notSelected = "channel is not transactional"
	expectRefusals(t,
		refusal{&amqpwire.TxCommit{}, amqpwire.PreconditionFailed, notSelected},
		refusal{&amqpwire.TxRollback{}, amqpwire.PreconditionFailed, notSelected},
	)
	s := open(t)
	for _, m := range []amqpwire.Method{&amqpwire.TxSelect{}, &amqpwire.TxSelect{}, &amqpwire.TxCommit{}, &amqpwire.TxRollback{}} {
		s.call(1, m)
	}
	s.send(1, &amqpwire.ConfirmSelect{})
	s.expectChannelClose(1, amqpwire.PreconditionFailed, "cannot switch from tx to confirm mode", amqpwire.IDConfirmSelect)

	s.call(2, &amqpwire.ChannelOpen{})
	s.call(2, &amqpwire.ConfirmSelect{})
	s.send(2, &amqpwire.TxSelect{})
	s.expectChannelClose(2, amqpwire.PreconditionFailed, "cannot switch from confirm to tx mode", amqpwire.IDTxSelect)
}

func TestCommitMovesAMessageBetweenQueues(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		inbox, ledger, tx := ch.queue(k, "order"), ch.queue(durable, ""), ch.transactional()
		must(t, tx.get(inbox).Ack(false))
		tx.put(ledger, "debit credit")
		tx.put(inbox, "receipt")
		tx.expectQueue(ledger, "")
		ch.put(ledger, "outsider")

		must(t, tx.TxCommit())
		must(t, tx.Close())
		ch.expectQueue(ledger, "outsider debit credit")
		ch.expectQueue(inbox, "receipt")
	})
}

func TestUnfinishedTransactionLeavesNoTrace(t *testing.T) {
	each(t, map[string]func(*channel){
		"rolled back": func(c *channel) {
			must(c.t, c.TxRollback())
			must(c.t, c.TxCommit())
			equal(c.t, "returned", c.returned(), "")
			must(c.t, c.Close())
		},
		"channel closed":     func(c *channel) { must(c.t, c.Close()) },
		"connection dropped": func(c *channel) { must(c.t, c.tcp.Close()) },
		"absent exchange": func(c *channel) {
			c.publish(uniqueName(), "", persistent("fault"))
			c.expectRefusal(amqpwire.NotFound, "no exchange *")
		},
	}, func(t *testing.T, abandon func(*channel)) {
		ch, tx := connect(t), connect(t).transactional()
		queue := ch.queue(durable, "a b")
		tx.hold(queue, "a b")
		must(t, tx.Ack(1, false))
		must(t, tx.Reject(2, false))
		tx.put(queue, "new")
		tx.put(uniqueName(), "unroutable")
		tx.sync()
		abandon(tx)
		ch.expectQueue(queue, "a' b'")
	})
}

func TestTransactionRoutesAtPublishAndReturnsAtCommit(t *testing.T) {
	t.Parallel()
	tx := connect(t).transactional()
	exchange := tx.exchange("fanout", nil)
	tx.publishKeys(exchange, "early")
	queue := tx.bound(exchange, "", nil)
	equal(t, "returned before commit", tx.returned(), "")
	must(t, tx.TxCommit())
	equal(t, "returned by commit-ok", tx.returned(), "early")
	tx.expectQueue(queue, "")
}

func TestCommitOutlivesADeletedQueue(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ closes the connection with 506")
	ch := connect(t)
	doomed, kept, tx := ch.queue(durable, ""), ch.queue(durable, ""), ch.transactional()
	tx.put(doomed, "a")
	tx.put(kept, "b")
	_, err := tx.QueueDelete(doomed, false, false, false)
	must(t, err)
	must(t, tx.TxCommit())
	ch.expectQueue(kept, "b")
}

func TestCommitAcksNoWorkWhoseResultHasLostItsQueue(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ lets part of a transaction take effect")
	ch := connect(t)
	in, out, tx := ch.queue(durable, "order"), ch.queue(durable, ""), ch.transactional()
	must(t, tx.get(in).Ack(false))
	tx.put(out, "receipt")
	tx.sync()
	_, err := ch.QueueDelete(out, false, true, false)
	must(t, err)
	ch.declare(out, durable)
	if tx.TxCommit() == nil {
		t.Fatal("it was committed")
	}
	tx.expectRefusal(amqpwire.PreconditionFailed, "queue '"+out+"' in vhost '/' has been deleted since*")
	ch.expectQueue(in, "order'")
	ch.expectQueue(out, "")
}

func TestTransactionChecksTagsAtOnce(t *testing.T) {
	each(t, map[string]uint64{"never delivered": 2, "acked in this transaction": 1}, func(t *testing.T, tag uint64) {
		ch := connect(t)
		queue, tx := ch.queue(durable, "job"), ch.transactional()
		must(t, tx.get(queue).Ack(false))
		must(t, tx.Ack(tag, false))
		tx.expectRefusal(amqpwire.PreconditionFailed, "unknown delivery tag "+strconv.FormatUint(tag, 10))
		ch.expectQueue(queue, "job'")
	})
}

func TestRollbackMakesTagsOutstandingAgain(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue, tx := ch.queue(durable, "a b c"), ch.transactional()
	tx.hold(queue, "a b c")
	must(t, tx.Nack(2, true, true))
	tx.expectQueue(queue, "")
	must(t, tx.TxRollback())

	must(t, tx.Reject(2, true))
	must(t, tx.Ack(3, true))
	must(t, tx.TxCommit())
	tx.expectQueue(queue, "b'")
	must(t, tx.Close())
	ch.expectQueue(queue, "")
}

func TestRecoverIsNotPartOfATransaction(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue, tx := ch.queue(durable, "acked held"), ch.transactional()
	tx.hold(queue, "acked held")
	must(t, tx.Ack(1, false))
	must(t, tx.recoverAll())
	ch.expectQueue(queue, "held'")
	must(t, tx.TxRollback())
	must(t, tx.recoverAll())
	ch.expectQueue(queue, "acked'")
}

func TestAckFreesPrefetchOnlyAtCommit(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue, tx := ch.queue(durable, "a b c"), ch.transactional()
	tx.prefetch(1)
	worker := tx.consume(queue, nil)
	must(t, worker.expect("a").Ack(false))
	tx.hold(queue, "b")
	must(t, tx.TxCommit())
	worker.expect("c")
}

func TestNoOneSeesHalfACommit(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ's transactions are not atomic across queues")
	const commits = 100
	ch, tx := connect(t), connect(t).transactional()
	debits, credits := ch.queue(durable, ""), ch.queue(quorum, "")
	arrivals := ch.consumeAutoAck(debits)

	var committer errgroup.Group
	committer.Go(func() error {
		for n := range commits {
			for _, queue := range []string{debits, credits} {
				if err := tx.Publish("", queue, false, false, persistent(strconv.Itoa(n))); err != nil {
					return err
				}
			}
			if err := tx.TxCommit(); err != nil {
				return err
			}
		}
		return nil
	})
	for range commits {
		debit := arrivals.next()
		credit, _, err := ch.Get(credits, true)
		must(t, err)
		equal(t, "credit beside the debit", string(credit.Body), string(debit.Body))
	}
	must(t, committer.Wait())
}
