package node

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
)

func TestAClustersNameThatStandsForLoopbackIsWarnedOf(t *testing.T) {
	resolve := func(_, address string) (*net.TCPAddr, error) {
		switch address {
		case "routed:7":
			return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, nil
		case "unknown:7":
			return nil, errors.New("no such host")
		}
		return &net.TCPAddr{IP: net.IPv4(127, 0, 1, 1)}, nil
	}
	for address, want := range map[string]bool{
		"one:7": true, "notlocalhost:7": true,
		"": false, ":7": false, "127.0.1.1:7": false, "[::1]:7": false, "Localhost:7": false, "a.localhost.:7": false, "routed:7": false, "unknown:7": false,
	} {
		var log strings.Builder
		warnOfLoopbackName(address, resolve, slog.New(slog.NewTextHandler(&log, nil)))
		if got := log.String(); (got != "") != want || want && !strings.Contains(got, `address=127.0.1.1 remedy="give --cluster :7 or`) {
			t.Errorf("for %q the log has %q", address, got)
		}
	}
}
