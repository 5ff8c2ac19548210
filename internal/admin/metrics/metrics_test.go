package metrics

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*testing.T
	*amqp.Channel
	broker *broker.Broker
	url    string
}

func open(t testing.TB) *broker.Broker {
	b, err := broker.Open(broker.Options{FS: vfs.OS, DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Name: "rabbit@test"})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func start(t *testing.T) *fixture {
	b := open(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := amqp091.NewServer(b, amqp091.DefaultOptions(b.Options().Logger, "1.2.3"))
	server.Serve(listener)
	t.Cleanup(func() { must(t, server.Close()) })
	f := &fixture{T: t, broker: b, url: "amqp://guest:guest@" + listener.Addr().String()}
	conn, err := amqp.Dial(f.url)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	f.Channel, err = conn.Channel()
	must(t, err)
	must(t, f.Confirm(false))
	return f
}

func (f *fixture) declare(name string, arguments amqp.Table) {
	_, err := f.QueueDeclare(name, true, false, false, false, arguments)
	must(f, err)
}

func (f *fixture) publish(key string, headers amqp.Table) {
	confirm, err := f.PublishWithDeferredConfirm("", key, false, false, amqp.Publishing{Body: []byte("abc"), Headers: headers})
	must(f, err)
	confirm.Wait()
}

func (f *fixture) get(queue string, autoAck bool) amqp.Delivery {
	d, _, err := f.Get(queue, autoAck)
	must(f, err)
	return d
}

func serve(b *broker.Broker, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h := NewHandler(b, Options{Version: "1.2.3", KafkaVhost: "/"})
	defer h.Close()
	h.surveyor.latest()
	h.surveyor.wait() // which on a busy machine a scrape would not
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

// expect checks that Prometheus could read a scrape, and that it has these lines.
func (f *fixture) expect(path string, lines ...string) string {
	f.Helper()
	body := serve(f.broker, path).Body.String()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(strings.NewReader(body))
	must(f, err)
	for _, line := range lines {
		if !strings.Contains(body, "\n"+line+"\n") {
			name := regexp.MustCompile(`^\w+`).FindString(line)
			f.Errorf("%s lacks %s; it has %q", path, line, regexp.MustCompile(`(?m)^`+name+`\b.*`).FindAllString(body, -1))
		}
	}
	return body
}

func TestCountsAreExactAndCountersNeverFall(t *testing.T) {
	f := start(t)
	f.declare("q", nil)
	f.declare("other", nil)
	f.declare("other", nil)
	_, err := f.QueueDeclarePassive("q", true, false, false, false, nil)
	must(t, err)
	for _, key := range []string{"q", "q", "q", "q", "other", "nowhere"} {
		f.publish(key, nil)
	}
	f.publish("q", amqp.Table{"x-deliver-after": 3_600_000})
	f.get("q", true)
	f.get("q", false)
	if _, err := amqp.Dial(strings.Replace(f.url, ":guest", ":wrong", 1)); err == nil {
		t.Fatal("a wrong password was accepted")
	}
	counters := []string{
		"rabbitmq_queue_messages_published_total 6", "rabbitmq_queue_get_total 1", "rabbitmq_queue_get_ack_total 1",
		"rabbitmq_channel_messages_published_total 7", "rabbitmq_channel_messages_unroutable_dropped_total 1",
		`rabbitmq_global_messages_received_total{protocol="amqp091"} 7`, `rabbitmq_global_messages_confirmed_total{protocol="amqp091"} 7`,
		`rabbitmq_global_messages_delivered_total{protocol="amqp091"} 2`,
		"rabbitmq_queues_created_total 2", "rabbitmq_auth_attempts_failed_total 1", "rabbitmq_auth_attempts_total 2",
		"rabbitmq_queues_declared_total 3", `rabbitmq_global_messages_received_confirm_total{protocol="amqp091"} 7`,
		"# TYPE rabbitmq_queues_created_total counter",
	}
	f.expect("/metrics", append(counters,
		"rabbitmq_queue_messages_ready 3", "rabbitmq_queue_messages_unacked 1", "usagi_queue_messages_delayed 1", "rabbitmq_queue_messages 4",
		"rabbitmq_queue_messages_bytes 12", "usagi_queue_messages_delayed_bytes 3", `rabbitmq_global_publishers{protocol="amqp091"} 1`,
		"rabbitmq_queues 2", "rabbitmq_connections 1", "rabbitmq_channels 1", "rabbitmq_channel_messages_unacked 1",
		`rabbitmq_identity_info{rabbitmq_cluster="rabbit@test",rabbitmq_endpoint="aggregated",rabbitmq_node="rabbit@test"} 1`)...)
	f.expect("/metrics/per-object",
		`rabbitmq_queue_messages_ready{queue="q",vhost="/"} 2`, `rabbitmq_queue_messages_ready{queue="other",vhost="/"} 1`,
		`rabbitmq_exchange_messages_published_total{exchange="",vhost="/"} 7`,
		`rabbitmq_queue_info{membership="leader",queue="q",queue_type="rabbit_classic_queue",vhost="/"} 1`)

	_, err = f.QueueDelete("q", false, false, false)
	must(t, err)
	must(t, f.Close())
	f.expect("/metrics", append(counters, "rabbitmq_queue_messages 1", "rabbitmq_queues_deleted_total 1", "rabbitmq_channels 0",
		`rabbitmq_global_publishers{protocol="amqp091"} 0`)...)
}

func TestSizesHaveRabbitMQsBucketsAndOutlastTheirConnection(t *testing.T) {
	f := start(t)
	conn, err := amqp.Dial(f.url)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	for _, size := range []int{0, 100, 101, 1_000_000, 1_000_001} {
		must(t, ch.Publish("", "nowhere", false, false, amqp.Publishing{Body: make([]byte, size)}))
	}
	entry := f.broker.Connections().List()[1]
	must(t, conn.Close())
	<-entry.Gone
	f.publish("nowhere", nil)
	const bucket = `rabbitmq_message_size_bytes_bucket{protocol="amqp091",le=`
	f.expect("/metrics", bucket+`"100"} 3`, bucket+`"1000"} 4`, bucket+`"100000"} 4`, bucket+`"1000000"} 5`, bucket+`"100000000"} 6`, bucket+`"+Inf"} 6`,
		`rabbitmq_message_size_bytes_sum{protocol="amqp091"} 2000205`, `rabbitmq_message_size_bytes_count{protocol="amqp091"} 6`,
		`rabbitmq_global_messages_received_confirm_total{protocol="amqp091"} 1`)
}

func TestTheDoctorsFindingsAreCountedButNotTheDefaultPassword(t *testing.T) {
	f := start(t)
	for i := range 25 { // more than the doctor shows
		f.declare(strconv.Itoa(i), amqp.Table{"x-dead-letter-exchange": "missing"})
	}
	f.expect("/metrics", `usagi_doctor_findings{check="missing_dead_letter_exchange",severity="critical"} 25`,
		`usagi_doctor_findings{check="default_password",severity="critical"} 0`, `usagi_doctor_findings{check="default_password",severity="notice"} 0`)
}

func TestDeadLettersDropsAndAlarms(t *testing.T) {
	f := start(t)
	f.declare("dead", nil)
	f.declare("lossy", amqp.Table{"x-dead-letter-exchange": "missing"})
	f.declare("q", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	dead, err := f.Consume("dead", "", true, false, false, false, nil)
	must(t, err)
	for _, queue := range []string{"lossy", "q"} {
		f.publish(queue, nil)
		must(t, f.get(queue, false).Reject(false))
	}
	<-dead
	f.broker.Alarms().SetMemoryWatermark(1)
	f.expect("/metrics", "rabbitmq_global_messages_dead_lettered_rejected_total 2", "rabbitmq_global_messages_dead_lettered_expired_total 0",
		`usagi_messages_dropped_total{cause="no_exchange"} 1`, "rabbitmq_consumers 1",
		"rabbitmq_alarms_memory_used_watermark 1", "rabbitmq_alarms_free_disk_space_watermark 0", "rabbitmq_resident_memory_limit_bytes 1")
}

func TestDetailedGivesOnlyWhatIsAskedFor(t *testing.T) {
	f := start(t)
	f.declare(`a"} 9 \ 兎`, nil)
	body := f.expect("/metrics/detailed?family=queue_consumer_count&family=vhost_status&family=ra_metrics",
		`rabbitmq_detailed_queue_consumers{queue="a\"} 9 \\ 兎",vhost="/"} 0`, `rabbitmq_cluster_vhost_status{vhost="/"} 1`)
	if got := strings.Count(body, "# TYPE"); got != 2+len(identity) {
		t.Errorf("got %d metrics:\n%s", got, body)
	}
	if body := f.expect("/metrics/detailed?family=queue_consumer_count&vhost=other"); strings.Contains(body, "queue=") {
		t.Errorf("another vhost's queue is listed:\n%s", body)
	}
	if w := serve(f.broker, "/metrics/detailed?family=queues"); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), `"queues"`) {
		t.Errorf("an unknown family gave %d %s", w.Code, w.Body)
	}
}

func BenchmarkScrapeOf10000Queues(b *testing.B) {
	core := open(b)
	var d catalog.Definitions
	for i := range 10_000 {
		d.Queues = append(d.Queues, catalog.In[catalog.QueueSpec]{Vhost: "/", Spec: catalog.QueueSpec{Name: strconv.Itoa(i)}})
	}
	must(b, core.Catalog().Define(d))
	for _, path := range []string{"/metrics", "/metrics/per-object"} {
		b.Run(path, func(b *testing.B) {
			h := NewHandler(core, Options{})
			defer h.Close()
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			}
		})
	}
}
