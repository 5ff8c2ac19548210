package anynode

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const monitoringDir = "../../packaging/monitoring"

// program skips the test if a program is missing, unless CI is set.
func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this needs %s on the PATH", name)
	}
	must(t, err)
	return path
}

func TestEachAlertFiresAndClears(t *testing.T) {
	t.Parallel()
	tests := filepath.Join(monitoringDir, "alerts_test.yml")
	if output, err := exec.Command(program(t, "promtool"), "test", "rules", tests).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(contents(t, filepath.Join(monitoringDir, "alerts.yml")), -1) {
		equal(t, alert[1]+" has a test", strings.Contains(contents(t, tests), `"`+alert[1]+`"`), true)
	}
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func everyQueryOfTheDashboardAndTheAlertsIsAnswered(t *testing.T, nodes trio) {
	path := program(t, "prometheus")
	n := nodes[0]
	n.vhost = "%2F" // which Kafka's clients see
	ch := n.connect()
	ch.declare("lossy", amqp.Table{"x-dead-letter-exchange": "missing"})
	ch.put("lossy", 1)
	n.do("PUT", "exchanges/VHOST/later", `{"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`, nil)
	n.do("PUT", "parameters/shovel/VHOST/s", `{"value":{"src-uri":"amqp://","src-queue":"from","dest-uri":"amqp://","dest-queue":"to"}}`, nil)
	defer n.do("DELETE", "parameters/shovel/VHOST/s", "", nil)
	n.do("POST", "usagi/topics/VHOST/t", `{"partitions":3}`, nil)
	for partition := range 3 {
		ch.put(fmt.Sprint("t-", partition), 5)
	}
	committed := shard.CommittedOffset{Stream: n.Broker().Catalog().Queue("/", "t-0").ID, Group: "g", Offset: 2}
	must(t, n.Broker().CommitOffsets(t.Context(), "/", []shard.CommittedOffset{committed})[0])
	must(t, ch.Qos(1, 0, false))
	_, err := ch.Consume("t-1", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	p := startPrometheus(t, path, nodes)

	eventually(t, "the nodes that are scraped", func() string { return p.query("sum(up)") }, "3")
	eventually(t, "the group's lag", func() string { return p.query("sum(kafka_consumergroup_lag)") }, "13")
	equal(t, "its lag in the API", read[apitypes.Topic](n, "usagi/topics/VHOST/t").Groups[0].Lag, 13)
	eventually(t, "the stream consumer's lag", func() string { return p.query("sum(usagi_stream_consumer_lag_messages)") }, "4")
	ch.put("nowhere", 1)
	for _, query := range append(dashboardQueries(t), alertSelectors(t)...) {
		eventually(t, query+" is answered", func() bool { return p.query(query) != "" }, true)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(contents(t, filepath.Join(monitoringDir, "dashboard.json"))), &dashboard))
	variables := strings.NewReplacer("$job", "usagi", "$namespace", ".*", "$__rate_interval", "5m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
			queries = append(queries, metricName.FindAllString(target.Expr, -1)...) // even one that has a default
		}
	}
	return queries
}

var metricName = regexp.MustCompile(`\b(usagi|rabbitmq|kafka)_\w+_\w+`)

// alertSelectors has one for each metric that the alerts read, and for each value of a label that they name.
func alertSelectors(t *testing.T) []string {
	rules := contents(t, filepath.Join(monitoringDir, "alerts.yml"))
	selectors := metricName.FindAllString(rules, -1)
	for _, matcher := range regexp.MustCompile(`(\w+)[=!]~"(.+?)"`).FindAllStringSubmatch(rules, -1) {
		for value := range strings.SplitSeq(matcher[2], "|") {
			selectors = append(selectors, fmt.Sprintf("{%s=%q}", matcher[1], value))
		}
	}
	return selectors
}

// A prometheus is a real one, which scrapes the nodes.
type prometheus struct {
	t       *testing.T
	address string
}

func startPrometheus(t *testing.T, path string, nodes trio) prometheus {
	dir := t.TempDir()
	settings := fmt.Appendf(nil, `scrape_configs:
  - {job_name: usagi, scrape_interval: 1s, basic_auth: {username: guest, password: guest}, static_configs: [{targets: [%q, %q, %q]}]}`,
		nodes[0].address(config.API), nodes[1].address(config.API), nodes[2].address(config.API))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), settings, 0o600))
	command := exec.Command(path, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+anyPort)
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	command.Dir, command.Stderr = dir, log
	must(t, command.Start())
	t.Cleanup(func() {
		must(t, command.Process.Kill())
		_ = command.Wait()
	})
	listening := regexp.MustCompile(`"Listening on".* address=(\S+)`)
	eventually(t, "Prometheus is ready", func() bool {
		text := contents(t, log.Name())
		return listening.MatchString(text) && strings.Contains(text, "Server is ready")
	}, true)
	return prometheus{t, listening.FindStringSubmatch(contents(t, log.Name()))[1]}
}

// query returns the first value of the result, or nothing if there is none.
func (p prometheus) query(expression string) string {
	p.t.Helper()
	reply, err := http.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {expression}})
	must(p.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(p.t, err)
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	if reply.StatusCode != http.StatusOK || json.Unmarshal(text, &answer) != nil {
		p.t.Fatalf("%s: %s", expression, text)
	}
	if len(answer.Data.Result) == 0 {
		return ""
	}
	return fmt.Sprint(answer.Data.Result[0].Value[1])
}

func aQueuesFlowIsKnownEverywhere(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("durable", nil)
	_, err := ch.QueueDeclare("local", false, false, false, false, nil)
	must(t, err)
	for _, queue := range []string{"durable", "local"} {
		must(t, ch.Publish("", queue, false, false, amqp.Publishing{Timestamp: time.Unix(1234, 0)}))
		must(t, ch.Publish("", queue, false, false, amqp.Publishing{Headers: amqp.Table{"x-deliver-after": 86_400_000}}))
		receive(t, nodes[1].connect().consume(queue, "", false))
	}
	type flow struct {
		Messages  int
		Scheduled int     `json:"messages_delayed"`
		Timestamp int     `json:"head_message_timestamp"`
		Capacity  float64 `json:"consumer_capacity"`
	}
	want := flow{1, 1, 1234, 1}
	for _, n := range nodes {
		eventually(t, "the list on "+n.name, func() []flow { return read[[]flow](n, "queues/VHOST") }, []flow{want, want})
		equal(t, "one queue on "+n.name, read[flow](n, "queues/VHOST/local"), want)
	}
}
