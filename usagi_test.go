package usagi

import (
	"net"
	"testing"
)

func TestAMQPURLIsLoopbackWhenListeningEverywhere(t *testing.T) {
	if got := reachable(net.TCPAddr{IP: net.IPv6unspecified, Port: 5672}); got != "127.0.0.1:5672" {
		t.Error(got)
	}
}
