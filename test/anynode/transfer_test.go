package anynode

import (
	"context"
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (m member) transfer(queueAndAction, selection string) (report apitypes.Transfer) {
	m.t.Helper()
	m.do("POST", "usagi/queues/VHOST/"+queueAndAction, selection, &report)
	return report
}

func (m member) holds(queue string, want ...string) {
	m.t.Helper()
	equal(m.t, "in "+queue, bodies(m.peek(queue, "")), want)
}

func (ch channel) purge(queues ...string) {
	for _, queue := range queues {
		_, err := ch.QueuePurge(queue, false)
		must(ch.t, err)
	}
}

func messagesAreReplayedMovedAndDeleted(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("dead", nil)
	ch.declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	_, err := nodes[1].connect().QueueDeclare("local", false, false, false, false, nil)
	must(t, err)
	for i, n := range nodes {
		ch.put("work", 5)
		for range 5 {
			must(t, ch.take("work").Reject(false))
		}
		eventually(t, "dead letters", func() int { return n.peek("dead", "").Total }, 5)

		dry := n.transfer("dead/replay", `{"all":true,"dry_run":true}`)
		equal(t, "a dry run", dry, apitypes.Transfer{
			DryRun: true, Started: dry.Started, Scanned: 5, Total: 5, Count: 5, Done: true,
			Targets: []apitypes.Share{{Queue: "work", Count: 5}}, Skipped: []apitypes.Share{},
		})
		equal(t, "deleted", n.transfer("dead/delete?progress=false", fmt.Sprintf(`{"ids":[%q]}`, n.peek("dead", "").Messages[2].ID)).Count, 1)
		equal(t, "moved", n.transfer("dead/move", `{"all":true,"limit":2,"to":"local"}`).Count, 2)
		n.holds("local", "0", "1")
		equal(t, "replayed", n.transfer("dead/replay", `{"all":true}`).Count, 2)
		equal(t, "replayed from a queue that lives on one node", n.transfer("local/replay", `{"all":true}`).Count, 2)
		n.holds("work", "3", "4", "0", "1")
		n.holds("dead")
		n.holds("local")
		equal(t, "counted as deleted", read[[]apitypes.Drops](n, "usagi/drops/VHOST?cause=deleted")[0].Count, int64(i+1))
		ch.purge("work")
	}
}

func aMoveStopsAtTheLimitOfAQueueInAnotherShard(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("from", nil)
	ch.declare("to", amqp.Table{"x-max-length": 4})
	if read[queue](nodes[0], "queues/VHOST/from").Shard == read[queue](nodes[0], "queues/VHOST/to").Shard {
		t.Fatal("queues that are declared in turn should lie in different shards")
	}
	for _, n := range nodes {
		ch.send("", "to", amqp.Publishing{Body: []byte("head")})
		ch.put("from", 6)
		for _, dry := range []string{"true", "false"} {
			equal(t, "skipped", n.transfer("from/move", `{"all":true,"to":"to","dry_run":`+dry+`}`).Skipped,
				[]apitypes.Share{{Queue: "to", Count: 3, Reason: "queue 'to' in vhost 'full' is full"}})
		}
		n.holds("to", "head", "0", "1", "2")
		n.holds("from", "3", "4", "5")
		ch.purge("from", "to")
	}
}

// visitors is a login backend. It knows one user, who is not in the catalog and may read the queue "dead".
type visitors struct{}

func (visitors) Authenticate(_ context.Context, c auth.Credentials) (catalog.Principal, error) {
	if c.User != "visitor" || c.Password != "ticket" {
		return catalog.Principal{}, errors.New("no such visitor")
	}
	return catalog.Principal{
		Kind: catalog.KindExternal, Name: c.User, Tags: []string{"management"}, Permissions: map[string]catalog.Permissions{"permissions": {Read: "dead"}},
	}, nil
}

func aTransferKeepsToItsUsersPermissions(t *testing.T, nodes trio) {
	bob, ch := nodes[0].addUser("bob", `{"configure":"","write":"","read":"dead"}`), nodes[0].connect()
	ch.declare("dead", nil)
	ch.declare("brief", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	ch.put("brief", 1)
	for _, n := range nodes {
		eventually(t, "dead letters", func() int { return n.peek("dead", "").Total }, 1)
		for user, login := range map[string]string{"bob": bob, "visitor": "visitor:ticket"} {
			var report apitypes.Transfer
			must(t, n.try(login, "POST", "usagi/queues/VHOST/dead/replay", `{"all":true}`, &report))
			equal(t, "skipped", lines(report.Skipped, func(s apitypes.Share) string { return s.Reason }),
				[]string{"write access to queue 'brief' in vhost 'permissions' refused for user '" + user + "'"})
			fails(t, n.try(login, "GET", "usagi/queues/VHOST/brief/messages", "", nil), "read access")
		}
	}
}

func aLostNodesQueueIsRefusedByName(t *testing.T, nodes trio) {
	_, err := nodes[2].connect().QueueDeclare("local", false, false, false, false, nil)
	must(t, err)
	ch := nodes[0].connect()
	ch.declare("kept", nil)
	ch.put("kept", 1)
	must(t, nodes[2].Close())
	for _, n := range nodes[:2] {
		fails(t, n.try("", "POST", "usagi/queues/VHOST/kept/move", `{"all":true,"to":"local"}`, nil), "'local' in vhost 'lost'")
		n.holds("kept", "0")
		equal(t, "connections", n.connections(), []string{"n1: client of n1"})
	}
}
