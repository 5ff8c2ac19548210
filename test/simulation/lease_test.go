package simulation

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// In these, n3 is cut off while n1 finishes a change of definitions.

func TestATransactionIsNotRoutedByStaleBindings(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("old")
		w.declare("new")
		c, operator := w.named("n3").connect(), w.named("n1").connect()
		w.must(errors.Join(c.bind("amq.fanout", "", "old"), c.selectTransactions()))
		c.publish("amq.fanout", "", id{1, 1})
		c.flush()
		time.Sleep(time.Second)

		w.net.Isolate("n3")
		w.must(operator.bind("amq.fanout", "", "new"))
		c.publish("amq.fanout", "", id{1, 2})
		c.flush()
		time.Sleep(broker.Failover + time.Second)
		w.want("why it is blocked", c.blockedBy(), membership.CutOff)

		w.net.Heal()
		w.must(c.commit())
		w.wantQueue("old", []id{{1, 1}, {1, 2}})
		w.wantQueue("new", []id{{1, 2}})
	})
}

func TestAMessageIsRoutedByTheBindingsOfItsLastFrame(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("new")
		c, operator := w.named("n3").connect(), w.named("n1").connect()
		c.publish("amq.fanout", "", id{1, 1})
		last := len(c.unsent) - 1
		rest := c.unsent[last:]
		c.unsent = c.unsent[:last]
		c.flush()
		time.Sleep(time.Second)

		w.net.Isolate("n3")
		w.must(operator.bind("amq.fanout", "", "new"))
		c.unsent = rest
		time.AfterFunc(time.Second, w.net.Heal)
		w.must(c.confirm())
		w.wantQueue("new", []id{{1, 1}})
	})
}

func (m *machine) permit(user, write string) {
	m.t.Helper()
	grant := catalog.Grant{User: user, Vhost: broker.DefaultVhost, Permissions: catalog.Permissions{Write: write}}
	m.must(m.broker().Catalog().Define(catalog.Definitions{Users: []catalog.User{{Name: user}}, Grants: []catalog.Grant{grant}}))
}

func TestATransactionIsNotAuthorisedByAStalePermission(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		w.named("n1").permit("shop", ".*")
		c, err := connectAs(w.named("n3").server(), catalog.InternalUser("shop"))
		w.must(err)
		w.must(c.selectTransactions())
		c.publish("", "orders", id{1, 1})
		c.flush()
		time.Sleep(time.Second)

		w.net.Isolate("n3")
		w.named("n1").permit("shop", "^$")
		c.publish("", "orders", id{1, 2})
		time.AfterFunc(time.Second, w.net.Heal)
		if err := c.commit(); !closedWith(err, amqpwire.AccessRefused) {
			t.Errorf("the commit gave %v", err)
		}
		w.wantQueue("orders", nil)
	})
}

func TestNobodyLogsInByStaleUsers(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		operator, lonely := w.named("n1"), w.named("n3")
		operator.permit("leaver", ".*")
		w.net.Isolate(lonely.name)
		w.must(operator.broker().Catalog().DeleteUsers([]string{"leaver"}, false))
		if _, err := connectAs(lonely.server(), catalog.InternalUser("leaver")); !closedWith(err, amqpwire.ResourceError) {
			t.Errorf("a user who had been deleted got %v", err)
		}

		w.net.Heal()
		w.awaitHealth()
		w.net.Isolate(lonely.name)
		operator.permit("latecomer", ".*")
		time.AfterFunc(time.Second, w.net.Heal)
		_, err := connectAs(lonely.server(), catalog.InternalUser("latecomer"))
		w.must(err)
	})
}

func TestACommitThatIsNotConfirmedSaysThatItMayTakeEffect(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		c := w.named("n3").connect()
		w.must(c.selectTransactions())
		c.publish("", "orders", id{1, 1})
		c.flush()
		time.Sleep(time.Second)

		w.net.Isolate("n3")
		if err := c.commit(); !closedWith(err, amqpwire.ResourceError) || !strings.Contains(err.Error(), "may yet take effect") {
			t.Errorf("the commit ended with %v", err)
		}
		w.net.Heal()
	})
}
