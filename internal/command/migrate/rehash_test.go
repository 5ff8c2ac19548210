package migrate

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const keys = 30

var shards = []string{"a", "b", "c"}

// bind takes "q" or "e" for the kind of destination.
func (s *site) bind(exchange, kind, destination, key string) {
	s.do(http.MethodPost, `{"routing_key": "`+key+`"}`, "bindings", s.vhost, "e", exchange, kind, destination)
}

// behindAHash leaves all keys waiting at the first destination, and then binds the others. So they are not where
// the hash would now send them, whichever broker this is.
func (s *site) behindAHash(arguments, kind string, destinations []string, sent []message.Portable) {
	s.do(http.MethodPut, `{"type": "x-consistent-hash", "durable": true, "arguments": {`+arguments+`}}`, "exchanges", s.vhost, "hash")
	s.bind("amq.fanout", "e", "hash", "")
	for i, name := range destinations {
		s.bind("hash", kind, name, strconv.Itoa(i+1))
		if i == 0 {
			s.publish(sent...)
		}
	}
}

// keyed returns some rounds of one message for each key. A body is its key and its round.
func keyed(from, to int, compose func(key string, m message.Portable) message.Portable) (messages []message.Portable) {
	for round := from; round < to; round++ {
		for key := range keys {
			m := plain("", fmt.Sprint(key, round))
			m.Exchange = []byte([]string{"hash", "amq.fanout"}[round%2])
			messages = append(messages, compose(strconv.Itoa(key), m))
		}
	}
	return messages
}

func byKey(key string, m message.Portable) message.Portable {
	m.Key = []byte(key)
	return m
}

// keepsOrder drains the queues, and wants all rounds of each key in one of them, in order.
func (s *site) keepsOrder(rounds int, queues []string) {
	s.t.Helper()
	got, want := map[int][]string{}, map[int][]string{}
	for _, name := range queues {
		for _, m := range s.drain(name) {
			var key, round int
			_, err := fmt.Sscan(string(m.Body), &key, &round)
			must(s.t, err)
			got[key] = append(got[key], fmt.Sprint(name, round))
			if want[key] == nil {
				for round := range rounds {
					want[key] = append(want[key], fmt.Sprint(name, round))
				}
			}
		}
	}
	equal(s.t, "keys", len(got), keys)
	equal(s.t, "each key's queues and rounds", got, want)
}

func TestEachKeyKeepsItsOrder(t *testing.T) {
	for arguments, compose := range map[string]func(string, message.Portable) message.Portable{
		"": byKey,
		`"hash-header": "h"`: func(key string, m message.Portable) message.Portable {
			return with(t, m, header("h", fieldtable.Text(key)))
		},
		`"hash-property": "message_id"`: func(key string, m message.Portable) message.Portable {
			return with(t, m, fieldtable.Table{}.With("message_id", fieldtable.Text(key)))
		},
	} {
		t.Run(arguments, func(t *testing.T) {
			from, to := pair(t)
			for _, name := range slices.Concat(shards, []string{"audit"}) {
				from.declare(name, "")
			}
			from.bind("amq.fanout", "q", "audit", "")
			from.behindAHash(arguments, "q", shards, keyed(0, 2, compose))
			from.publish(plain("a", "direct"))

			report := to.migrateFrom(from)
			report.has(t, "a", 2*keys+1, 0, "")
			equal(t, "rehashed", report.of("a").Rehashed, to.depth("b")+to.depth("c"))
			equal(t, "in a queue that is beside the hash", to.depth("audit"), keys)
			stayed := to.drain("a")
			equal(t, "the one that passed no hash", stayed[len(stayed)-1], plain("a", "direct"))
			to.do(http.MethodPost, string(loadOfPlain(stayed[:len(stayed)-1])), "usagi", "queues", to.vhost, "a", "load")
			to.publish(keyed(2, 4, compose)...)
			to.keepsOrder(4, shards)
		})
	}
}

func loadOfPlain(messages []message.Portable) (load []byte) {
	for _, m := range messages {
		load = m.AppendTo(load)
	}
	return load
}

func TestAFullQueueBehindAHashCostsNeitherAMessageNorOrder(t *testing.T) {
	from, to := pair(t)
	to.define(`{"vhosts": [{"name": "VHOST"}]}`)
	to.do(http.MethodPut, `{"pattern": "c", "definition": {"max-length": 7}}`, "policies", to.vhost, "short")
	for _, name := range shards {
		from.declare(name, "")
	}
	from.behindAHash("", "q", shards, keyed(0, 3, byKey))
	report := to.migrateFrom(from)
	moved := to.depth("a") + to.depth("b") + to.depth("c")
	report.has(t, "a", moved, 3*keys-moved, "to queue 'c' here, and it is full")
	to.do(http.MethodDelete, "", "policies", to.vhost, "short")
	to.migrateFrom(from).has(t, "a", 3*keys-moved, 0, "")
	to.keepsOrder(3, shards)
}

func TestAKeyIsFollowedThroughAnExchangeIfThatIsNoGuess(t *testing.T) {
	from, to := pair(t)
	for _, name := range shards {
		from.do(http.MethodPut, `{"type": "fanout", "durable": true}`, "exchanges", from.vhost, name)
		from.declare(name, "")
		from.bind(name, "q", name, "")
	}
	from.behindAHash("", "e", shards, keyed(0, 2, byKey))
	from.declare("twin", "")
	from.bind("c", "q", "twin", "")
	says(t, to.migrateFrom(from).of("a").Reason, "several queues", "--keep-queues")
	to.do(http.MethodDelete, "", "queues", to.vhost, "twin")
	equal(t, "unfinished", to.migrateFrom(from, func(o *Options) { o.MessagesOnly = true }).Unfinished(), 0)
	to.publish(keyed(2, 3, byKey)...)
	to.keepsOrder(3, shards)
}

func TestAStreamBehindAHashIsCopiedOnlyWhenAskedTo(t *testing.T) {
	from, to := pair(t)
	for _, name := range shards {
		from.declare(name, stream)
	}
	from.behindAHash("", "q", shards, keyed(0, 1, byKey))
	first := to.migrateFrom(from).of("a")
	says(t, first.Reason, "offsets", "--keep-queues")
	to.migrateFrom(from, func(o *Options) { o.KeepQueues = true }).has(t, "a", keys-first.Moved, 0, "")
}
