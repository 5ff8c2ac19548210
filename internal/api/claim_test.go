package api

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/accept"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/claims"
	"github.com/usagi-mq/usagi/internal/vfs/crashfs"
)

func TestABodyThatStallsMakesWayForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		b, err := broker.Open(broker.Options{FS: crashfs.New(), DataDir: "/data", Logger: logger, MemoryWatermark: 1, Sizes: broker.Sizes{Segment: 64 << 10, Reserve: 1}})
		must(t, err)
		defer b.Close()
		server, pipes := &Server{broker: b, options: Options{MaxBody: defaultMaxBody}, logger: logger, routes: newRouter(routes)}, make(pipeListener)
		server.closing, server.stop = context.WithCancel(t.Context())
		server.ServeOwner(pipes)
		defer server.Close()
		put := func(declared, sent int) net.Conn {
			ours, theirs := net.Pipe()
			pipes <- theirs
			_, err := fmt.Fprintf(ours, "PUT /api/vhosts/v HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: %d\r\n\r\n{}%s", declared, strings.Repeat(" ", sent-2))
			must(t, err)
			return ours
		}
		began, stalled := time.Now(), put(defaultMaxBody, 2*claims.Petty)
		defer stalled.Close()
		go func() { _, _ = io.Copy(io.Discard, stalled) }()
		if got, _ := io.ReadAll(put(1<<20, 1<<20)); !strings.HasPrefix(string(got), "HTTP/1.1 201") || time.Since(began).Truncate(time.Second) != claims.Patience {
			t.Errorf("after %v: %q", time.Since(began), got)
		}
	})
}

func TestAGetEndsEarlyWhileMemoryIsShort(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"durable":true}`)
	half := strings.Repeat("x", unclaimedBytes/2)
	s.publish("q", half, half, half)
	brings := func(want int) {
		t.Helper()
		if got := strings.Count(s.call(`POST queues/%2F/q/get {"count":9,"ackmode":"ack_requeue_true","encoding":"auto"}`).text, "payload_bytes"); got != want {
			t.Errorf("%d messages came, not %d", got, want)
		}
	}
	hoard := s.broker.Claims().Try(maxFetchedBytes, claims.Holder{Patience: math.MaxInt64})
	hoard.Resize(math.MaxInt64 / 2)
	brings(2)
	hoard.Release()
	brings(3)
}

func TestABodyHasOnlySoManyValues(t *testing.T) {
	s := start(t)
	s.call(`PUT vhosts/v {"other":[` + strings.Repeat("0,", maxValues) + `0]}`).is(400).says("values")
	s.call(`PUT vhosts/v {"other":"` + strings.Repeat("0,", maxValues) + `"}`).is(201)
}

func TestHTTPCountsAgainstTheDescriptorsAndTheOwnerStillComesIn(t *testing.T) {
	s := start(t)
	ours, theirs := net.Pipe()
	defer ours.Close()
	if accept.Descriptors() > 1<<22 {
		t.Skip("the limit on open files is too high to count up to")
	}
	quota, taken := accept.NewQuota(s.server.logger, false), 1
	for quota.Enter(theirs) {
		taken++
	}
	for by, admitted := range map[door]bool{publicDoor: false, metricsDoor: false, ownersDoor: true} {
		ours, theirs := net.Pipe()
		track := s.server.limitConnections(by)
		if track(theirs, http.StateNew); (ours.SetDeadline(time.Time{}) == nil) != admitted {
			t.Errorf("door %d: admitted should be %v", by, admitted)
		}
		track(theirs, http.StateClosed)
	}
	for range taken {
		quota.Leave()
	}
}
