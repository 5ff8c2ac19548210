package usagi

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// The directory is what testdata/write-data-dir.py had the binary of that commit write. What is named
// "pack" had been through a checkpoint when the broker was killed, and what is named "log" had not.
func TestADataDirectoryOfCommit34f94f7OpensWhole(t *testing.T) {
	archive, err := zip.OpenReader("testdata/data-dir-34f94f7.zip")
	must(t, err)
	defer archive.Close()
	for name, rewritten := range map[string]bool{"as it is": false, "after a checkpoint of today's": true} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "data")
			must(t, os.CopyFS(dir, archive))
			if rewritten {
				must(t, startIn(t, dir).Close())
			}
			b := startIn(t, dir)
			expectOldMessages(t, dial(t, b.AMQPURL()))
			expectOldDefinitions(t, b)
		})
	}
}

func expectOldMessages(t *testing.T, s *session) {
	events := []string{"pack 1", "pack 2", "pack 3", strings.Repeat("pack", 300), "log 1", "log 2", "log 3", strings.Repeat("log", 300)}
	s.expect("orders", events[2:]...)
	s.expect("audit", events...)
	s.expect("ranked", "pack 3", "log 3", "pack 2", "log 2", "pack 1", "log 1")
	s.expect("work")

	must(t, s.Qos(100, 0, false))
	consume := func(queue string, arguments amqp091.Table) <-chan amqp091.Delivery {
		deliveries, err := s.Consume(queue, queue, false, false, false, false, arguments)
		must(t, err)
		return deliveries
	}
	s.put("", "history", "new", amqp091.Persistent)
	history := consume("history", amqp091.Table{"x-stream-offset": "first"})
	for offset, body := range append(events, "new") {
		d := receive(t, history)
		numbered := offset%4 < 3 && body != "new"
		if string(d.Body) != body || d.Headers["x-stream-offset"] != int64(offset) || numbered &&
			(d.Exchange != "events" || d.RoutingKey != "order.paid" || d.ContentType != "text/plain" || d.Headers["n"] != int32(offset%4+1)) {
			t.Errorf("offset %d of the stream has %+v", offset, d)
		}
	}
	dead := consume("dead", nil)
	for _, body := range []string{"pack", "log"} {
		if d := receive(t, dead); string(d.Body) != body || d.Headers["x-first-death-queue"] != "work" || d.Headers["x-first-death-reason"] != "rejected" {
			t.Errorf("the dead letter %q is %+v", body, d)
		}
	}
	due := receive(t, consume("later", nil))
	must(t, due.Ack(false))
	ready, err := s.QueueDeclarePassive("later", true, false, false, false, nil)
	must(t, err)
	if held, err := s.QueuePurge("later", false); string(due.Body) != "due" || ready.Messages != 0 || held != 2 {
		t.Errorf("%q fell due, %d are ready and %d are held (%v)", due.Body, ready.Messages, held, err)
	}
}

func expectOldDefinitions(t *testing.T, b *Broker) {
	s := dial(t, b.AMQPURL())
	s.put("events", "order.new", "routed", amqp091.Persistent)
	s.expect("orders", "routed")
	for _, name := range []string{"pack", "log"} {
		s.put("", name, "pushed out by the policy", amqp091.Persistent)
		s.put("", name, "kept", amqp091.Persistent)
		user := dial(t, "amqp://"+name+":"+name+"%20secret@"+b.AMQPAddr())
		user.expect(name, "kept")
		_, _, err := user.Get("orders", true)
		expectCode(t, err, amqp091.AccessRefused, "read access to queue 'orders'")
	}
}
