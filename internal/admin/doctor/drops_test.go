package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

func (w *ward) reject(queue string) {
	w.Helper()
	w.send("", queue)
	w.rest()
	d, _, err := w.Get(queue, false)
	w.must(err)
	w.must(d.Reject(false))
}

func (w *ward) concludes(d apitypes.Diagnosis, healthy bool, summary string) {
	w.Helper()
	if d.Healthy != healthy || d.Summary != summary {
		w.Errorf("it is healthy: %v, and says %q, want %v and %q", d.Healthy, d.Summary, healthy, summary)
	}
}

func (w *ward) seeEverything() {
	w.scope.Users, w.scope.Shovels, w.scope.Policymaker = true, true, true
	w.must(w.broker.Catalog().Define(catalog.Definitions{Users: []catalog.User{{Name: "guest", Credential: &catalog.Credential{Password: "other"}}}}))
}

func TestNoCauseOfDropsLeavesTheAllClear(t *testing.T) {
	admit(t, func(w *ward) {
		w.seeEverything()
		for cause := range drops.Causes {
			w.concludes(w.finds(), true, "Nothing is wrong.")
			w.broker.Discarded().Record("/", drops.Place{Name: "gone"}, cause, 1, nil, time.Now().UnixMilli())
			d, err := Examine(w.broker, w.scope)
			w.must(err)
			if len(d.Discarded) != 1 || !strings.Contains(d.Discarded[0].Text, "'gone'") || strings.Contains(d.Summary, "Nothing is wrong") {
				t.Errorf("after %v it says %+v", cause, d)
			}
			time.Sleep(recently + time.Second)
		}
	})
}

func TestRejectsAndOverflowsAreFaultsUnlessPlainlyMeant(t *testing.T) {
	admit(t, func(w *ward) {
		w.seeEverything()
		w.queue("brief", amqp.Table{"x-message-ttl": 0})
		w.send("", "brief")
		w.concludes(w.finds(), true, "No fault was found, but messages were discarded lately.")

		w.queue("latest", amqp.Table{"x-max-length": 0, "x-overflow": "drop-head"})
		w.send("", "latest")
		_, err := w.QueueDeclare("mine", false, false, true, false, nil)
		w.must(err)
		w.reject("mine")
		meant := []string{"rejected_messages mine", "overflow latest"}
		w.concludes(w.finds(meant...), true, "No fault was found, but messages were discarded lately.")

		w.queue("jobs", nil)
		w.queue("capped", amqp.Table{"x-max-length": 0})
		w.queue("strict", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish", "x-dead-letter-exchange": ""})
		w.reject("jobs")
		w.send("", "capped")
		w.send("", "strict")
		w.concludes(w.finds(append([]string{"rejected_messages jobs: 1 message, the last", "overflow capped: oldest", "overflow strict: refuses"}, meant...)...),
			false, "3 things are wrong.")
		time.Sleep(recently)
		w.concludes(w.finds(), true, "Nothing is wrong.")
	})
}

func TestAFindingAboutHeadersGoesOnceABindingMatches(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("pdfs", nil)
		w.queue("jobs", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.match", "x-dead-letter-routing-key": "k"})
		for _, exchange := range []string{"amq.headers", "amq.match"} {
			w.must(w.QueueBind("pdfs", "", exchange, false, amqp.Table{"format": "pdf"}))
		}
		for _, format := range []string{"gif", "png", "png"} {
			w.must(w.Publish("amq.headers", "", false, false, amqp.Publishing{Headers: amqp.Table{"format": format}}))
		}
		w.send("", "jobs")
		d := w.finds("dead_letters_lost jobs: no binding matches their headers", "unroutable_traffic amq.headers: 'png', where 'pdf' is wanted")
		if text := fmt.Sprint(d.Findings); strings.Contains(text, "that key") {
			t.Errorf("it advises a key: %s", text)
		}
		w.must(w.QueueBind("pdfs", "", "amq.headers", false, amqp.Table{"format": "png"}))
		w.must(w.QueueBind("pdfs", "", "amq.match", false, amqp.Table{"x-match": "all-with-x", "x-first-death-reason": "expired"}))
		w.finds("unroutable_traffic amq.headers: 'gif'")
		w.must(w.QueueBind("pdfs", "", "amq.headers", false, amqp.Table{"format": "gif"}))
		w.finds()
	})
}

func TestABusyKeyThatIsBoundLeavesTheRareOne(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("q", nil)
		w.send("amq.direct", "rare")
		for range 50 {
			w.send("amq.direct", "busy")
		}
		w.finds("unroutable_traffic amq.direct: the keys 'busy' and 'rare'")
		w.must(w.QueueBind("q", "busy", "amq.direct", false, nil))
		w.finds("unroutable_traffic amq.direct: the key 'rare'")
	})
}

func TestNoAdviceIsToDeclareAReservedName(t *testing.T) {
	admit(t, func(w *ward) {
		w.queue("a", amqp.Table{"x-dead-letter-exchange": "amq.failed"})
		w.queue("b", amqp.Table{"x-dead-letter-exchange": "amq.default", "x-dead-letter-routing-key": "amq.failed"})
		w.send("", "")
		d := w.finds("missing_dead_letter_exchange a: no exchange can be declared", "dead_letters_lost b: the name of a queue", "unroutable_traffic : Correct the publisher")
		if text := fmt.Sprint(d.Findings); strings.Contains(text, "Declare") {
			t.Errorf("it says %s", text)
		}
	})
}

func TestOneObjectHasItsFindingsHoweverManyOthersDo(t *testing.T) {
	admit(t, func(w *ward) {
		for i := range 2 * mostShown {
			w.queue(fmt.Sprintf("q%02d", i), amqp.Table{"x-dead-letter-exchange": "absent"})
		}
		w.queue("sound", nil)
		w.consume("q00", 0)
		w.send("amq.direct", "k")
		about := func(kind, name string, wanted ...string) apitypes.Diagnosis {
			t.Helper()
			w.scope.Kind, w.scope.Name = kind, name
			return w.finds(wanted...)
		}
		about(apitypes.Queue, "q39", "missing_dead_letter_exchange q39")
		about(apitypes.Exchange, "amq.direct", "unroutable_traffic amq.direct")
		connection := w.broker.Connections().List()[0].Describe().Name
		about(apitypes.Connection, connection, "no_prefetch q00")
		about(apitypes.Channel, connection+" (1)", "no_prefetch q00")
		w.concludes(about(apitypes.Queue, "sound"), true, "Nothing is wrong with the queue 'sound'.")
		for _, kind := range []string{apitypes.Queue, apitypes.Exchange, apitypes.Connection, apitypes.Channel} {
			if _, err := Examine(w.broker, Scope{Vhosts: w.scope.Vhosts, Kind: kind, Name: "typo"}); !refusal.Is(err, refusal.NotFound) {
				t.Errorf("a %s that does not exist gives %v", kind, err)
			}
		}
	})
}

func TestRemediesAreThoseThatTheUserMayTake(t *testing.T) {
	open(t, func(w *ward) {
		w.queue("q", nil)
		policy := catalog.Policy{Vhost: "/", Name: "p", Pattern: "^q", ApplyTo: "all", Definition: fieldtable.Table(nil).With("dead-letter-exchange", fieldtable.Text("failed"))}
		w.must(w.broker.Catalog().Define(catalog.Definitions{
			Policies: []catalog.Policy{policy}, Users: []catalog.User{{Name: "ann"}},
			Grants: []catalog.Grant{{User: "ann", Vhost: "/", Permissions: catalog.Permissions{Configure: "^ann", Write: "^ann", Read: "^ann"}}},
		}))
		w.send("amq.direct", "k")
		for _, c := range []struct {
			user        string
			policymaker bool
			want        []string
		}{
			{"guest", true, []string{apitypes.DeclareExchange, apitypes.EditPolicy, apitypes.Explain, apitypes.Bind, apitypes.ListDrops}},
			{"ann", true, []string{apitypes.EditPolicy, apitypes.Explain, apitypes.ListDrops}},
			{"ann", false, []string{apitypes.Explain, apitypes.ListDrops}},
		} {
			w.scope.User, w.scope.Policymaker = catalog.InternalUser(c.user), c.policymaker
			var got []string
			for _, f := range w.finds("missing_dead_letter_exchange q", "unroutable_traffic amq.direct").Findings {
				for _, r := range f.Remedies {
					got = append(got, r.Action)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v is offered %q", c, got)
			}
		}
	})
}
