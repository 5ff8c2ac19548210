package shard

import (
	"bytes"
	"testing"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

func FuzzForwardedBatch(f *testing.F) {
	target := Target{Key: backlog.Key{Queue: 1, Lane: 2}}
	f.Add([]byte((&Batch{targets: []Target{target}, guards: []guard{{target: target, hasID: true, size: 5}}, records: sampleLog()}).Encode(3)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		b, remote, err := ForwardedBatch(raw).unpack()
		if len(b.targets)+len(b.guards)+len(remote) > len(raw) {
			t.Fatalf("%d bytes gave %d targets, %d guards and %d settlements", len(raw), len(b.targets), len(b.guards), len(remote))
		}
		if err != nil {
			return
		}
		encoded := b.Encode(0)
		if again, _, err := encoded.unpack(); err != nil || !bytes.Equal(again.Encode(0), encoded) {
			t.Fatalf("%+v comes back as %+v, %v", b, again, err)
		}
	})
}
