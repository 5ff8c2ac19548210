package embedded

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi"
)

// testdata/write-relocation.py had c0ce6f9 write the archive, and killed it with four queues on their way to shard 2: one paused
// and partly copied to other positions, a stream partly copied, and two that had left without the catalog's knowing yet.
func TestAReleasedClusterFinishesTheMovesThatItHadBegun(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("it holds elections, and its members know each other by loopback addresses that only Linux has")
	}
	t.Parallel()
	awaitTurn(t, "127.83.1.4:25683")
	site := unpack(t, "testdata/relocation-c0ce6f9.zip", "cluster")
	var members []usagi.Config
	for n := 1; n <= 3; n++ {
		c := everyProtocol(fmt.Sprint(site, "/", n))
		c.Name, c.ClusterAddr, c.ClusterSecret = fmt.Sprint("node@", n), fmt.Sprintf("127.83.1.%d:25683", n), "the secret of a test's cluster"
		members = append(members, c)
	}
	b := startAll(t, members...)[2]
	for _, queue := range []string{"q01", "q04", "q07", "q10"} {
		var info struct{ Shard int }
		for end := time.Now().Add(time.Minute); info.Shard != 2; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("%s is still in shard %d", queue, info.Shard)
			}
			get(t, b, "queues/%2F/"+queue, &info)
		}
	}

	s := dial(t, b.AMQPURL())
	s.expectNumbers("q01", nil, 10, 2000)
	s.expectNumbers("q04", amqp.Table{"x-stream-offset": "first"}, 0, 2000)
	s.expect("q07", "high", "low", "during")
	duplicate, err := s.PublishWithDeferredConfirm("", "q10", false, false, amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": "a"}})
	must(t, err)
	duplicate.Wait()
	s.expect("q10", "first")
}

// expectNumbers reads a queue or a stream whose bodies are the numbers from first to last, which in a stream are their offsets.
func (s *session) expectNumbers(queue string, arguments amqp.Table, first, last int) {
	s.t.Helper()
	s.put("", queue, strconv.Itoa(last+1), amqp.Persistent) // it shows that there are no more
	deliveries := s.consume(queue, arguments)
	for want := first; want <= last+1; want++ {
		d := receive(s.t, deliveries)
		offset, inStream := d.Headers["x-stream-offset"]
		if body := strings.TrimSpace(string(d.Body)); body != strconv.Itoa(want) || inStream && offset != int64(want) {
			s.t.Fatalf("%s gave %q at the offset %v, want %d", queue, body, offset, want)
		}
		must(s.t, d.Ack(false))
	}
}
