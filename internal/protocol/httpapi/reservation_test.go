package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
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

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A pipedSite has no sockets, and a clock of its own.
type pipedSite struct {
	*testing.T
	broker *broker.Broker
	pipes  pipeListener
}

func overPipes(t *testing.T, watermark int64, test func(pipedSite)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		b, err := broker.Open(broker.Options{
			FS: crashfs.New(), DataDir: "/data", Logger: logger, MemoryWatermark: watermark, DiskFreeLimit: 1, Sizes: broker.Sizes{Segment: 64 << 10, Reserve: 1},
		})
		must(t, err)
		defer b.Close()
		server, pipes := &Server{broker: b, options: Options{MaxBody: defaultMaxBody}, logger: logger, routes: newRouter(allRoutes)}, make(pipeListener)
		server.closing, server.stop = context.WithCancel(t.Context())
		server.ServeOwner(pipes)
		defer server.Close()
		test(pipedSite{t, b, pipes})
	})
}

// begin sends a request whose body may be declared longer than it is.
func (s pipedSite) begin(request string, declared int, body string) net.Conn {
	ours, theirs := net.Pipe()
	s.pipes <- theirs
	_, err := fmt.Fprintf(ours, "%s HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", request, declared, body)
	must(s, err)
	synctest.Wait() // for the server to act on what it has read
	return ours
}

// expect wants a status, after so many whole seconds.
func (s pipedSite) expect(request, body string, status int, after time.Duration) {
	s.Helper()
	began := time.Now()
	got, _ := io.ReadAll(s.begin(request, len(body), body))
	if !strings.HasPrefix(string(got), fmt.Sprint("HTTP/1.1 ", status)) || time.Since(began).Truncate(time.Second) != after {
		s.Errorf("%s: after %v, got %.200q", request, time.Since(began), got)
	}
}

func TestABodyThatStallsMakesWayForAnother(t *testing.T) {
	overPipes(t, 1, func(s pipedSite) {
		stalled := s.begin("PUT /api/vhosts/v", defaultMaxBody, strings.Repeat(" ", 2*bufferquota.Small))
		defer stalled.Close()
		go func() { _, _ = io.Copy(io.Discard, stalled) }()
		s.expect("PUT /api/vhosts/v", "{}"+strings.Repeat(" ", 1<<20), 201, bufferquota.Timeout)
	})
}

func TestALargeMessageWaitsForAReservation(t *testing.T) {
	const (
		watermark = 1 << 40
		get, peek = "POST /api/queues/%2F/q/get", "GET /api/usagi/queues/%2F/q/messages"
		options   = `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"`
	)
	overPipes(t, watermark, func(s pipedSite) {
		s.expect("PUT /api/queues/%2F/q", "", 201, 0)
		s.expect("POST /api/exchanges/%2F/amq.default/publish",
			`{"routing_key":"q","properties":{},"payload_encoding":"string","payload":"`+strings.Repeat("x", unreservedBytes)+`"}`, 200, 0)
		large := s.broker.BufferQuota().Try(replyGuess, bufferquota.Holder{Timeout: math.MaxInt64})
		for request, body := range map[string]string{get: options + "}", peek + "?truncate=9999999": ""} {
			large.Resize(watermark / 4)
			s.expect(request, body, 503, stallTimeout)
			s.expect(get, options+`,"truncate":9}`, 200, 0)
			s.expect(peek, "", 200, 0)

			large.Resize(watermark/4 - 1) // which leaves room for one
			stalled := s.begin(request, len(body), body)
			_, err := stalled.Read(make([]byte, 1))
			must(s, err)
			s.expect(request, body, 200, bufferquota.Timeout)
			stalled.Close()
		}
	})
}

func TestALongPayloadIsEncodedAsAShortOneIs(t *testing.T) {
	for shift := range 4 {
		text := strings.Repeat("x", shift) + strings.Repeat("🐇", partSize/4) + strings.Repeat("<é\"\x00", partSize/4)
		for _, pair := range [][2]any{{longText(text), text}, {longBinary(text), []byte(text)}, {longText(nil), ""}} {
			var got strings.Builder
			e := encoder{out: bufio.NewWriter(&got)}
			e.encode(pair[0])
			want, err := json.Marshal(pair[1])
			must(t, cmp.Or(err, e.err, e.out.Flush()))
			if got.String() != string(want) {
				t.Errorf("a %T that is shifted by %d differs", pair[0], shift)
			}
		}
	}
}

func TestAGetEndsEarlyWhileMemoryIsShort(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"durable":true}`)
	half := strings.Repeat("x", unreservedBytes/2)
	s.publish("q", half, half, half)
	brings := func(want int) {
		t.Helper()
		if got := strings.Count(s.call(`POST queues/%2F/q/get {"count":9,"ackmode":"ack_requeue_true","encoding":"auto"}`).text, "payload_bytes"); got != want {
			t.Errorf("%d messages came, not %d", got, want)
		}
	}
	large := s.broker.BufferQuota().Try(replyGuess, bufferquota.Holder{Timeout: math.MaxInt64})
	large.Resize(math.MaxInt64 / 2)
	brings(2)
	large.Release()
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
	if listener.Descriptors() > 1<<22 {
		t.Skip("the limit on open files is too high to count up to")
	}
	quota, taken := listener.NewDescriptorQuota(s.server.logger, false), 1
	for quota.Enter(theirs) {
		taken++
	}
	for by, admitted := range map[listenerKind]bool{viaPublicPort: false, viaMetricsPort: false, viaOwnerSocket: true} {
		ours, theirs := net.Pipe()
		track := s.server.limitConnections(by)
		track(theirs, http.StateNew)
		if (ours.SetDeadline(time.Time{}) == nil) != admitted {
			t.Errorf("door %d: admitted should be %v", by, admitted)
		}
		track(theirs, http.StateClosed)
	}
	for range taken {
		quota.Leave()
	}
}
