package transport_test

import (
	"context"
	"testing"

	"github.com/usagi-mq/usagi/internal/transport"
)

func TestFramesAndCallsCrossLoopback(t *testing.T) {
	var meshes []*transport.Mesh
	for node := range uint64(2) {
		m, err := transport.Listen(transport.Options{Address: "127.0.0.1:0", Secret: []byte("sixteen characters")})
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		m.SetIdentity(transport.Identity{Cluster: "c", Node: node + 1})
		m.Serve("greet", func(l *transport.Link) { l.Send([]byte("hello")) })
		nothing := func(context.Context, transport.Identity, struct{}) (struct{}, error) { return struct{}{}, nil }
		transport.Handle(m, "nothing", nothing)
		transport.HandleJoin(m, nothing)
		m.Start()
		meshes = append(meshes, m)
	}
	meshes[0].SetPeers(map[uint64]string{2: meshes[1].Addr()})
	for node := uint64(1); node <= 2; node++ {
		l, err := meshes[0].Open(t.Context(), node, "greet")
		if err != nil {
			t.Fatal(err)
		}
		if frame, err := l.Receive(); string(frame) != "hello" {
			t.Fatal(frame, err)
		}
		if _, err := transport.Call[struct{}](t.Context(), meshes[0], node, "nothing", struct{}{}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := transport.CallJoin[struct{}](t.Context(), meshes[0], meshes[1].Addr(), struct{}{}); err != nil {
		t.Fatal(err)
	}
}
