package node

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAHistoryOutlastsARestartAndFollowsAnImportedBinding(t *testing.T) {
	s := newSite(t).start()
	ch := s.guestChannel()
	must(t, ch.ExchangeDeclare("h", "x-recent-history", true, false, false, false, amqp.Table{"x-recent-history-length": int32(2)}))
	for _, body := range []string{"a", "b", "c"} {
		must(t, ch.Publish("h", "", false, false, amqp.Publishing{Body: []byte(body)}))
	}
	must(t, ch.Close())
	s.shows("usagi/drops?columns=count", `[]`)

	const binding = `{"vhost":"/","source":"h","destination":"q","destination_type":"queue"}`
	s.start()
	for range 2 {
		must(t, s.importText(`{"queues":[{"vhost":"/","name":"q"}],"bindings":[`+binding+`,`+binding+`]}`))
	}
	var got []string
	ch = s.guestChannel()
	for d, found, _ := ch.Get("q", true); found; d, found, _ = ch.Get("q", true) {
		got = append(got, string(d.Body))
	}
	if fmt.Sprint(got) != "[b c]" {
		t.Errorf("the queue got %v", got)
	}
}
