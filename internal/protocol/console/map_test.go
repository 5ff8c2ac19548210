package console_test

import (
	"fmt"
	"testing"
)

func TestTheMapShowsFallbacksFromBothEnds(t *testing.T) {
	s := start(t)
	s.api(`PUT exchanges/%2F/failed {"type":"fanout"}`, `PUT queues/%2F/graveyard {}`, `POST bindings/%2F/e/failed/q/graveyard {}`,
		`PUT queues/%2F/by-argument {"arguments":{"x-dead-letter-exchange":"failed"}}`, `PUT queues/%2F/by-policy {}`, `PUT queues/%2F/unrelated {}`,
		`PUT policies/%2F/p {"pattern":"^by-policy$","definition":{"dead-letter-exchange":"failed"}}`,
		`PUT exchanges/%2F/orders {"type":"topic","arguments":{"alternate-exchange":"failed"}}`,
		`PUT queues/%2F/orphan {"arguments":{"x-dead-letter-exchange":"absent"}}`,
		`PUT queues/%2F/retry {"arguments":{"x-dead-letter-exchange":""}}`)
	v := s.logIn("guest")
	for _, address := range []string{"map?exchange=failed", "map?queue=graveyard", "map"} {
		v.get(address).says("by-argument", "by-policy", "orders", "dead letters", "if nothing matches").omits("unrelated", "orphan", "retry").opensAll()
	}
	v.get("map?queue=by-policy").says("failed", "graveyard").omits("by-argument")
	v.get("map?exchange=absent").says("no such exchange", "orphan").opensAll()
	v.get("map?exchange=amq.default").says("dead letters", "retry")

	for n := range 40 {
		s.api(fmt.Sprintf(`PUT queues/%%2F/many-%d {"arguments":{"x-dead-letter-exchange":"failed"}}`, n))
	}
	v.get("map?exchange=failed").says("13 more")
}
