package cli

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// A killable is a broker in a process of its own.
type killable struct {
	amqp, http string
	crash      func() // kills it, and starts it again
}

func startKillable(t *testing.T, dir string) *killable {
	var server *exec.Cmd
	k := new(killable)
	k.crash = func() {
		if server != nil {
			check(t, server.Process.Kill())
			_ = server.Wait()
		}
		server = serveCommandIn(t, dir)
		amqpAddr, httpAddr := launch(t, server, dir)
		k.amqp, k.http = "amqp://guest:guest@"+amqpAddr, "http://guest:guest@"+httpAddr
	}
	k.crash()
	return k
}

func (k *killable) channel(t *testing.T, vhost string) *amqp.Channel {
	conn, err := amqp.DialConfig(k.amqp, amqp.Config{Vhost: vhost})
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	check(t, err)
	return ch
}

// The source is RabbitMQ if USAGI_TEST_RABBITMQ_AMQP and USAGI_TEST_RABBITMQ_HTTP name one, whose login is guest, and
// USAGI_TEST_RABBITMQ_CRASH is a shell command that kills it and starts it again.
func TestAMigrationLosesNothingWhoeverIsKilled(t *testing.T) {
	from := &killable{amqp: os.Getenv("USAGI_TEST_RABBITMQ_AMQP"), http: os.Getenv("USAGI_TEST_RABBITMQ_HTTP")}
	from.crash = func() { check(t, exec.Command("sh", "-c", os.Getenv("USAGI_TEST_RABBITMQ_CRASH")).Run()) }
	// RabbitMQ writes a classic queue's acks late, and when it is killed may forget so many.
	messages, batch, forgets := 50_000, 1000, 4096
	brief := from.amqp == ""
	if brief {
		from, messages, batch, forgets = startKillable(t, t.TempDir()), 600, 10, 0
	}
	dir := t.TempDir()
	to := startKillable(t, dir)
	for i, victim := range []string{"command", "source", "node"} {
		for k, kind := range []string{"classic", "quorum", "stream"} {
			if brief && i != k {
				continue
			}
			vhost := fillVhost(t, from, kind, messages)
			migrate := func() *exec.Cmd {
				return usagiCommand(t, "migrate", "--from-amqp", from.amqp, "--from-http", from.http, "--data-dir", dir, "-p", vhost, "--batch", strconv.Itoa(batch))
			}
			first := migrate()
			check(t, first.Start())
			there := awaitMessages(t, dir, vhost, messages/4)
			if !brief {
				time.Sleep(mathrand.N(100 * time.Millisecond)) // to any moment of a batch
			}
			map[string]func(){"command": func() { _ = first.Process.Kill() }, "node": to.crash, "source": from.crash}[victim]()
			_ = first.Wait()
			if out, err := migrate().CombinedOutput(); err != nil {
				t.Fatalf("after the %s was killed: %v\n%s", victim, err, out)
			}

			repeats, allowed := readInOrder(t, to.channel(t, vhost), kind, messages), batch
			if kind == "stream" {
				allowed = 0
			} else if kind == "classic" && victim == "source" {
				allowed += forgets
			}
			t.Logf("%s, with the %s killed after %d of %d: %d came twice", kind, victim, there, messages, repeats)
			if repeats > allowed {
				t.Errorf("that is more than %d", allowed)
			}
			callSource(t, from, nodeclient.Request{Method: "DELETE", Path: nodeclient.Path("vhosts", vhost)})
		}
	}
}

func callSource(t *testing.T, k *killable, r nodeclient.Request) {
	api, err := nodeclient.New(nodeclient.Target{URL: k.http})
	check(t, err)
	defer api.Close()
	check(t, api.Do(t.Context(), r, nil))
}

// fillVhost makes one whose queue q has numbered messages.
func fillVhost(t *testing.T, k *killable, kind string, messages int) (vhost string) {
	vhost = rand.Text()
	callSource(t, k, nodeclient.Request{Method: "POST", Path: nodeclient.Path("definitions"), Body: fmt.Appendf(nil, `{"vhosts": [{"name": %[1]q}],
		"permissions": [{"vhost": %[1]q, "user": "guest", "configure": ".*", "write": ".*", "read": ".*"}]}`, vhost)})
	ch := k.channel(t, vhost)
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": kind})
	check(t, err)
	check(t, ch.Confirm(false))
	confirms := make([]*amqp.DeferredConfirmation, messages)
	for i := range messages {
		confirms[i], err = ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{DeliveryMode: 2, MessageId: strconv.Itoa(i), Body: make([]byte, 1024)})
		check(t, err)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			t.Fatal("the source refused a message")
		}
	}
	return vhost
}

func awaitMessages(t *testing.T, dir, vhost string, least int) int {
	node, err := nodeclient.New(nodeclient.Target{DataDir: dir})
	check(t, err)
	defer node.Close()
	var q struct{ Messages int }
	for began := time.Now(); q.Messages < least; time.Sleep(time.Millisecond) {
		if err := node.Get(t.Context(), nodeclient.Path("queues", vhost, "q"), &q); time.Since(began) > time.Minute {
			t.Fatalf("only %d messages came: %v", q.Messages, err)
		}
	}
	return q.Messages
}

// readInOrder fails unless each number first comes straight after the one before it, and all of them do.
func readInOrder(t *testing.T, ch *amqp.Channel, kind string, messages int) (repeats int) {
	q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil)
	check(t, err)
	check(t, ch.Qos(65535, 0, false))
	arguments := map[string]amqp.Table{"stream": {"x-stream-offset": "first"}}[kind]
	deliveries, err := ch.Consume("q", "", kind != "stream", false, false, false, arguments)
	check(t, err)
	next := 0
	for range q.Messages {
		switch n, _ := strconv.Atoi((<-deliveries).MessageId); {
		case n > next:
			t.Fatalf("message %d came before %d", n, next)
		case n == next:
			next++
		}
	}
	same(t, strconv.Itoa(next), strconv.Itoa(messages))
	return q.Messages - messages
}

func TestMigrateSaysWhatMovedAndFailsWhileAnyIsLeft(t *testing.T) {
	t.Setenv("USAGI_FROM_HTTP", "")
	source := startLocalNode(t)
	succeed(t, `{"vhosts": [{"name": "shut"}], "queues": [{"vhost": "shut", "name": "a\u001b[2J"}]}`, "ctl", "import_definitions")
	succeed(t, numbers(1, 1200), "publish", "--lines", "", "q")
	startLocalNode(t)
	fails(t, "USAGI_FROM_AMQP", "migrate", "--from-amqp", source.AMQPURL())
	t.Setenv("USAGI_FROM_AMQP", source.AMQPURL())
	t.Setenv("USAGI_FROM_HTTP", source.HTTPURL())
	fails(t, "--batch is 0", "migrate", "--batch", "0")
	shows(t, succeed(t, "", "migrate", "--dry-run"), "Would move 1,200 messages", `a\x1b[2J`, "refused for user 'guest'")
	shows(t, fails(t, "not everything has moved from 1 queue", "migrate"), "Moved 1,200 messages")
	shows(t, succeed(t, "", "migrate", "--json", "-p", "/"), `"moved":0`)
}
