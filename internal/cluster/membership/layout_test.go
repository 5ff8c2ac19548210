package membership

import (
	"bytes"
	"testing"
)

// Whatever decodes is worked on by the catalog's leader, and after its crash by the next.
func FuzzLayout(f *testing.F) {
	l := layoutOf(f, 4)
	f.Add(l.encode())
	l.Members[0].State, l.Members[1].State = Drained, Leaving
	l.recoverShard(2, l.Shards[2].Replicas[0], 1)
	f.Add(l.encode())
	f.Add([]byte(`{"cluster": "c", "members": [{"id": 1, "address": "1", "standing": "active"}]}`))
	f.Add([]byte(`{"cluster": "c", "copies": -1, "shards": [{}, {}]}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		l, err := decodeLayout(stored)
		if err != nil || l.Cluster == "" {
			return
		}
		if same, err := decodeLayout(l.encode()); err != nil || !bytes.Equal(same.encode(), l.encode()) {
			t.Fatalf("%s comes back as %s, %v", l.encode(), same.encode(), err)
		}
		view := compliantView(l)
		for number := range uint32(len(l.Shards)) {
			l.targetConfig(number)
			l.Awaits(number, view)
		}
		l.balancedLeaders(view)
		l.balanceReplicas(view)
		l.arrange(view)
		if _, err := decodeLayout(l.encode()); err != nil || len(l.encode()) > 1000+100*len(stored) {
			t.Fatalf("it is arranged as %s: %v", l.encode(), err)
		}
	})
}
