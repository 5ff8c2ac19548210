package kafka

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAClientIsSentToTheOtherNodesListenersOfTheSameName(t *testing.T) {
	f := startCluster(t)
	addresses := map[string]string{}
	for id, s := range f.nodes {
		for _, name := range []string{"inside", "outside"}[:min(2, 3-id)] { // the last node has no outside
			l, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			s.server.Serve(l, Endpoint{Name: name, Advertised: fmt.Sprintf("%s%d:%d", name, id, 100+id)})
			addresses[fmt.Sprint(name, id)] = l.Addr().String()
		}
	}
	for through, want := range map[string][]string{
		"inside0": {"inside0:100", "inside1:101", "inside2:102"}, "inside2": {"inside0:100", "inside1:101", "inside2:102"},
		"outside1": {"outside0:100", "outside1:101", f.nodes[2].kafka},
	} {
		entrance := *f.testNode
		entrance.kafka = addresses[through]
		l := entrance.dial()
		f.await(fmt.Sprint("a client of ", through, " is sent to ", want), func() bool {
			var got []string
			for _, b := range l.call(&kmsg.MetadataRequest{}).(*kmsg.MetadataResponse).Brokers {
				got = append(got, fmt.Sprintf("%s:%d", b.Host, b.Port))
			}
			return slices.Equal(got, want)
		})
	}
}
