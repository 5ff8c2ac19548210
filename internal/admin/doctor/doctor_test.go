package doctor

import (
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A ward is a broker, and a client's channel to it.
type ward struct {
	*testing.T
	*amqp.Channel
	broker *broker.Broker
	scope  Scope
	rest   func()
}

// admit runs a test on a clock of its own.
func admit(t *testing.T, run func(*ward)) {
	synctest.Test(t, func(t *testing.T) {
		open(t, func(w *ward) {
			w.rest = func() { time.Sleep(10 * time.Millisecond) } // for acks to be logged
			run(w)
		})
	})
}

func open(t *testing.T, run func(*ward)) {
	w, logger := &ward{T: t, rest: func() {}, scope: Scope{Vhosts: []string{"/"}, User: catalog.Owner}}, slog.New(slog.DiscardHandler)
	var err error
	w.broker, err = broker.Open(broker.Options{
		FS: crashfs.New(), DataDir: "/data", Logger: logger, Name: "rabbit@ward", Hashing: catalog.SHA256,
		MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1, Sizes: broker.Sizes{Segment: 64 << 10, Reserve: 32 << 10},
	})
	w.must(err)
	defer func() { w.must(w.broker.Close()) }()
	server := amqp091.NewServer(w.broker, amqp091.DefaultOptions(logger, "1"))
	defer server.Close()
	ours, theirs := net.Pipe()
	server.Adopt(theirs, catalog.InternalUser("guest"))
	conn, err := amqp.Open(ours, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.ExternalAuth{}}})
	w.must(err)
	defer conn.Close()
	w.Channel, err = conn.Channel()
	w.must(err)
	run(w)
}

func (w *ward) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *ward) queue(name string, arguments amqp.Table) {
	w.Helper()
	_, err := w.QueueDeclare(name, true, false, false, false, arguments)
	w.must(err)
}

func (w *ward) send(exchange, key string) {
	w.Helper()
	w.must(w.Publish(exchange, key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
}

func (w *ward) consume(queue string, prefetch int) <-chan amqp.Delivery {
	w.Helper()
	w.must(w.Qos(prefetch, 0, false))
	deliveries, err := w.Consume(queue, "on "+queue, false, false, false, false, nil)
	w.must(err)
	return deliveries
}

func (w *ward) policy(name string, priority int64, keys ...string) {
	w.Helper()
	p := catalog.Policy{Vhost: "/", Name: name, Pattern: "^q", ApplyTo: "all", Priority: priority}
	for _, key := range keys {
		p.Definition = p.Definition.With(key, fieldtable.Int64(1e9))
	}
	w.must(w.broker.Catalog().Define(catalog.Definitions{Policies: []catalog.Policy{p}}))
}

// finds wants exactly these findings, each as "check name: some of its words".
func (w *ward) finds(wanted ...string) apitypes.Diagnosis {
	w.Helper()
	w.must(w.Flow(true)) // it is answered after all that came before
	w.rest()
	d, err := Examine(w.broker, w.scope)
	w.must(err)
	if !slices.EqualFunc(d.Findings, wanted, func(f apitypes.Finding, want string) bool {
		subject, describe, _ := strings.Cut(want, ": ")
		return subject == f.Check+" "+f.Name && strings.Contains(f.Problem+" "+f.Fix, describe) && strings.Contains(f.Problem, f.Name) && f.Fix != ""
	}) {
		w.Errorf("it finds %+v, want %q", d.Findings, wanted)
	}
	return d
}

func TestMissingExchangesAreFoundBeforeTheyCostAMessage(t *testing.T) {
	admit(t, func(w *ward) {
		w.must(w.ExchangeDeclare("orders.dlx", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "rest"}))
		w.queue("orders", amqp.Table{"x-dead-letter-exchange": "order.dlx", "x-message-ttl": 0})
		w.finds("missing_dead_letter_exchange orders: would be lost. Did you mean 'orders.dlx'?", "missing_alternate_exchange orders.dlx: Declare the exchange 'rest'")
		w.must(w.ExchangeDeclare("rest", "fanout", true, false, false, false, nil))
		w.finds("missing_dead_letter_exchange orders", "missing_alternate_exchange orders.dlx: Bind a queue to 'rest'")
		w.queue("spare", nil)
		w.must(w.QueueBind("spare", "", "rest", false, nil))
		w.send("", "orders")
		w.finds("missing_dead_letter_exchange orders: has lost 1 message.")

		w.must(w.ExchangeDeclare("order.dlx", "direct", true, false, false, false, nil))
		w.finds("dead_letters_lost orders: to which nothing is bound")
		w.queue("dead", nil)
		w.must(w.QueueBind("dead", "wrong", "order.dlx", false, nil))
		w.finds("dead_letters_lost orders: for the key 'orders'")
		w.must(w.QueueBind("dead", "orders", "order.dlx", false, nil))
		w.finds()
		w.send("", "orders")
		w.finds("no_consumer dead: usagi replay")
	})
}

func TestDeadLettersWithNoWayOut(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("a", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "absent"})
		w.queue("b", amqp.Table{"x-dead-letter-exchange": "", "x-message-ttl": 0})
		w.queue("c", amqp.Table{"x-delivery-limit": 0})
		w.send("", "b")
		w.send("", "c")
		w.must((<-w.consume("c", 1)).Reject(true))
		w.finds("dead_letters_lost a: Declare the queue 'absent'", "dead_letters_lost b: cycle", "dead_letters_lost c: delivery limit")
		time.Sleep(recently)
		w.finds("dead_letters_lost a")
	})
}

func TestUnroutableTrafficIsFoundUntilItStopsOrIsBound(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("q", nil)
		w.must(w.QueueBind("q", "order.*", "amq.topic", false, nil))
		w.send("amq.topic", "orders.eu")
		w.send("", "qq")
		w.finds("unroutable_traffic : The nearest queue is 'q'", "unroutable_traffic amq.topic: word 1 is 'orders', where 'order' is wanted")
		w.must(w.QueueBind("q", "orders.*", "amq.topic", false, nil))
		w.finds("unroutable_traffic : 'qq'")
		time.Sleep(recently)
		w.finds()
	})
}

func TestAQueueIsUnattendedOnlyWhileItGrows(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("jobs", nil)
		w.queue("polled", nil)
		w.queue("latest", amqp.Table{"x-max-length": 1})
		w.queue("log", amqp.Table{"x-queue-type": "stream"})
		w.queue("wait", amqp.Table{"x-message-ttl": 3_600_000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs"})
		for _, name := range []string{"jobs", "polled", "polled", "latest", "log", "wait"} {
			w.send("", name)
		}
		for name, limit := range map[string]int{"brimming": 15, "roomy": 20} {
			w.queue(name, amqp.Table{"x-max-length-bytes": limit})
			w.must(w.Publish("", name, false, false, amqp.Publishing{Body: make([]byte, 10)}))
		}
		w.finds("no_consumer jobs: 1 message ready", "no_consumer polled", "no_consumer roomy")
		_, _, err := w.Get("polled", true)
		w.must(err)
		w.finds("no_consumer jobs", "no_consumer roomy")
		time.Sleep(recently)
		w.finds()
	})
}

func TestASlowConsumerIsNotStuckUntilItForgetsAMessage(t *testing.T) {
	admit(t, func(w *ward) {
		for _, name := range []string{"hung", "slow"} {
			w.queue(name, nil)
			for range 30 {
				w.send("", name)
			}
		}
		hung, slow := w.consume("hung", 2), w.consume("slow", 30)
		<-slow // is never acked
		w.finds()
		work := func(messages int) {
			for range messages {
				time.Sleep(DefaultPatience / 2)
				w.must((<-slow).Ack(false))
			}
		}
		work(3)
		w.finds("stuck_consumer hung: consumer 'on hung' on channel 1 of guest at pipe has held 2 messages of queue 'hung' for up to 1m30s")
		for range 30 {
			w.must((<-hung).Ack(false))
		}
		work(2 * busyFactor)
		w.finds("stuck_consumer slow")
	})
}

func TestConsumersThatLoopOrTakeEverything(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("q", nil)
		w.send("", "q")
		deliveries := w.consume("q", 0)
		w.must((<-deliveries).Nack(false, true))
		w.finds("no_prefetch q: basic.qos")
		for range 6 {
			w.must((<-deliveries).Nack(false, true))
		}
		w.finds("redelivery_loop q: 7 times", "no_prefetch q")
		w.must((<-deliveries).Ack(false))
		w.must(w.Qos(10, 0, true))
		w.finds()
	})
}

func TestSettingsThatDoLessThanTheySay(t *testing.T) {
	open(t, func(w *ward) { // patterns share one clock, which must be the real one
		for name, autoDelete := range map[string]bool{"volatile": false, "subscriber": true} {
			_, err := w.QueueDeclare(name, false, autoDelete, false, false, nil)
			w.must(err)
			_, err = w.Consume(name, name, true, false, false, false, nil)
			w.must(err)
			w.send("", name)
		}
		w.queue("q1", amqp.Table{"x-mesage-ttl": 1, "x-team": "ours"})
		w.queue("q2", nil)
		w.policy("low", 0, "max-length", "message-ttl")
		w.policy("high", 1, "max-length")
		const first, second = "persistent_in_non_durable_queue volatile: a restart will lose", "misspelt_argument q1: Did you mean 'x-message-ttl'?"
		w.finds(first, second, "hidden_policy low: 'high' hides 'low' on queue 'q1' and 1 more. Only one applies at a time, so this is not in force there: message-ttl.")
		w.policy("high", 1, "max-length", "message-ttl")
		w.finds(first, second)
		w.policy("low", 0, "expires")
		w.finds(first, second, "hidden_policy low: Add expires to 'high'")
		w.must(w.broker.Catalog().DeletePolicy("/", "low", false))
		w.finds(first, second)
	})
}

func TestAlarmsAndPasswords(t *testing.T) {
	admit(t, func(w *ward) {
		w.scope.Users = true
		if !w.finds("default_password guest: on this machine").Healthy {
			w.Error("a new node is unhealthy")
		}
		w.must(w.broker.Catalog().Define(catalog.Definitions{Users: []catalog.User{
			{Name: "app", Credential: &catalog.Credential{Password: "guest"}}, {Name: "guest", Credential: &catalog.Credential{Password: "other"}},
		}}))
		w.broker.Alarms().SetDiskFreeLimit(math.MaxInt64 / 2)
		if w.finds("alarm rabbit@ward: of free disk", "default_password app: from the network").Healthy {
			w.Error("it is healthy")
		}
		w.broker.Alarms().SetDiskFreeLimit(1)
		w.broker.Alarms().SetMemoryWatermark(1)
		w.scope.Users = false
		w.finds("alarm rabbit@ward: of memory")
	})
}

func TestOneFaultInManyQueuesIsCounted(t *testing.T) {
	admit(t, func(w *ward) {
		var wanted []string
		for i := range mostShown + 7 {
			w.queue(fmt.Sprintf("q%02d", i), amqp.Table{"x-dead-letter-exchange": "absent"})
			wanted = append(wanted, fmt.Sprintf("missing_dead_letter_exchange q%02d", i))
		}
		if d := w.finds(wanted[:mostShown]...); d.Findings[mostShown-1].More != 7 {
			w.Errorf("the last is %+v", d.Findings[mostShown-1])
		}
	})
}

func TestALateReplyIsOnlyANotice(t *testing.T) {
	admit(t, func(w *ward) {
		w.send("", "amq.rabbitmq.reply-to.gone")
		w.send("", "amq.gen-gone")
		if d := w.finds("unroutable_traffic : the client that asked had gone"); !d.Healthy {
			t.Errorf("it is taken for a fault: %+v", d)
		}
		w.send("", "jobs")
		w.send("", "amq.gen-gone")
		w.finds("unroutable_traffic : lately with the key 'jobs'", "unroutable_traffic : had gone")
	})
}

func TestAFixSuitsItsObject(t *testing.T) {
	admit(t, func(w *ward) {
		w.must(w.ExchangeDeclare("orders", "topic", false, false, false, false, amqp.Table{"alternate-exchange": "orders2"}))
		w.queue("log", amqp.Table{"x-queue-type": "stream"})
		w.consume("log", 1)
		w.send("", "log")
		w.finds("missing_alternate_exchange orders: Declare the exchange 'orders2'")
		time.Sleep(2 * DefaultPatience)
		w.finds("missing_alternate_exchange orders", "stuck_consumer log: A stream's consumer must ack")
	})
}

func TestAPolicyThatPassesOverAQueueIsFoundIfASettingIsLost(t *testing.T) {
	open(t, func(w *ward) {
		w.queue("q1", amqp.Table{"x-queue-type": "stream"})
		w.policy("p", 0, "max-length")
		w.finds()
		w.policy("p", 0, "max-length", "max-length-bytes")
		w.finds("hidden_policy p: passes over queue 'q1', since it has keys for another type of queue: max-length. So this is not in force there: max-length-bytes.")
	})
}

func TestAHiddenPolicyIsFoundForEachSetOfKeysThatItLoses(t *testing.T) {
	open(t, func(w *ward) {
		w.queue("q1", nil)
		w.queue("q2", amqp.Table{"x-queue-type": "stream"})
		w.policy("low", 0, "max-length", "max-length-bytes")
		w.policy("high", 1, "expires")
		w.finds("hidden_policy low: there: max-length, max-length-bytes.", "hidden_policy low: there: max-length-bytes.")
	})
}
