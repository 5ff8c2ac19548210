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
			t.Fatalf("%d bytes gave %d targets, %d guards and %d claims", len(raw), len(b.targets), len(b.guards), len(remote))
		}
		if err != nil {
			return
		}
		shipped := b.Encode(0)
		if again, _, err := shipped.unpack(); err != nil || !bytes.Equal(again.Encode(0), shipped) {
			t.Fatalf("%+v comes back as %+v, %v", b, again, err)
		}
	})
}
