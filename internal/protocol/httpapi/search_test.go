package httpapi

import (
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestATransferTakesWhatTheSearchShows(t *testing.T) {
	for text, want := range map[string]string{
		`"total": 12.50`: "compact spaced", "12.50": "compact spaced quoted decimal double", "12000": "large", "-0.5": "debt", "12.": "compact spaced quoted",
	} {
		s := start(t)
		_, ch := s.dial("/")
		s.queue("q", "")
		s.queue("to", "")
		for _, m := range []amqp.Publishing{
			{Type: "compact", Body: []byte(`{"total":12.50}`)},
			{Type: "spaced", Body: []byte(`{ "total" : 12.50 }`)},
			{Type: "quoted", Body: []byte(`{"note":"\"total\":12.50"}`)},
			{Type: "decimal", Headers: amqp.Table{"h": amqp.Decimal{Scale: 2, Value: 1250}}},
			{Type: "double", Headers: amqp.Table{"h": 12.5}},
			{Type: "large", Headers: amqp.Table{"h": 12000.0}},
			{Type: "debt", Headers: amqp.Table{"h": amqp.Decimal{Scale: 2, Value: -50}}},
			{Type: "other", Headers: amqp.Table{"h": 112.5, "i": 12, "j": 120000}},
		} {
			send(t, ch, "", "q", m)
		}
		typesIn := func(queue, query string) string {
			var types []string
			for _, m := range s.peek(queue, query).Messages {
				types = append(types, m.Readable[0].Value)
			}
			return strings.Join(types, " ")
		}
		shown := typesIn("q", "grep="+url.QueryEscape(text))
		s.prepare(`POST usagi/queues/%2F/q/move {"to":"to","grep":"` + strings.ReplaceAll(text, `"`, `\"`) + `"}`)
		if moved := typesIn("to", ""); shown != want || moved != want {
			t.Errorf("%s shows %q and moves %q, want %q", text, shown, moved, want)
		}
	}
}

func TestASearchSaysWhereItFoundEachMessage(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", "")
	send(t, ch, "", "q", amqp.Publishing{
		Body: []byte(strings.Repeat("é", 9000) + "-4711 and more"), MessageId: "a4711", Headers: amqp.Table{"n": 4711.0, "other": 47110},
	})
	s.call("GET usagi/queues/%2F/q/messages?truncate=10&grep=4711").has(`{"messages":[{"truncated":true,"matches":[
		{"in":"body","before":"…éééééééééééé-","text":"4711","after":" and more"},
		{"in":"property","name":"message_id","before":"a","text":"4711"},{"in":"header","name":"n","text":"4711"}]}]}`)
	s.call("GET usagi/queues/%2F/q/messages?grep=" + strings.Repeat("x", 4097)).is(400).says("at most 4096")
	s.call("GET usagi/queues/%2F/q/messages?after=0-0-1&until=0-0-2").is(400).says("not by both")
}
