package cli

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func fails(t *testing.T, want string, args ...string) (printed string) {
	t.Helper()
	var out bytes.Buffer
	failsWith(t, execute(t.Context(), strings.NewReader(""), &out, args...), want)
	return out.String()
}

func shows(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("it does not show %q in:\n%s", part, got)
		}
	}
}

func peeked(t *testing.T, args ...string) (messages []apitypes.Message) {
	t.Helper()
	check(t, json.Unmarshal([]byte(succeed(t, "", append([]string{"peek", "--json"}, args...)...)), &messages))
	return messages
}

func TestAnOnCallEngineerFindsTheLostOrder(t *testing.T) {
	startLocalNode(t)
	shows(t, succeed(t, "", "doctor"), "NOTICE: user guest", "Nothing is wrong.")
	succeed(t, `{"queues": [{"vhost": "/", "name": "orders", "durable": true,
			"arguments": {"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"}}],
		"bindings": [{"vhost": "/", "source": "amq.topic", "destination": "orders", "destination_type": "queue", "routing_key": "order.*"}]}`,
		"ctl", "import_definitions")
	succeed(t, "", "publish", "amq.topic", "orders.eu", "lost", "--allow-unroutable")

	shows(t, fails(t, "exit code 1", "doctor"), "CRITICAL: exchange amq.topic in vhost /", "1 thing is wrong.")
	shows(t, succeed(t, "", "drops", "--exchange", "amq.topic"), "1 message, unroutable", "amq.topic 'orders.eu'  from usagi publish")
	shows(t, succeed(t, "", "drops", "--queue", "orders"), "No such message")
	same(t, succeed(t, "", "explain", "amq.topic", "orders.eu"), `amq.topic (topic): 0 of 1 binding

The message would reach no queue: no binding of 'amq.topic' matches.

The nearest bindings:
  amq.topic: 'order.*' -> queue orders
    word 1 is 'orders', where 'order' is wanted: one is plural
`)
	shows(t, succeed(t, "", "explain", "", "q", "-H", `CC:=["two"]`, "--json"), `"queues":["q","two"]`)

	succeed(t, "", "publish", "amq.topic", "order.eu", `{"id":1}`)
	for deadline := time.Now().Add(20 * time.Second); depthOfQ(t) != "1" && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	shows(t, succeed(t, "", "peek", "q"), "in queue orders: expired", "    {\n      \"id\": 1\n    }")
	counts, hint, _ := strings.Cut(succeed(t, "", "replay", "q", "--dry-run"), "To replay only these, repeat the command with --before ")
	same(t, counts, "Would replay 1 message.\n  1 to queue orders\n")
	started, _, _ := strings.Cut(hint, " ")
	same(t, succeed(t, "", "replay", "q", "--before", started), "Replayed 1 message.\n  1 to queue orders\n")
}

func TestPeekGoesThroughPagesAndStates(t *testing.T) {
	startLocalNode(t)
	succeed(t, numbers(1, 2*peekPage+5), "publish", "", "q", "--lines")
	succeed(t, "", "publish", "", "q", "later 1999", "-H", "x-deliver-after:=600000")
	if all := peeked(t, "q", "-n", "0"); len(all) != 2*peekPage+6 || all[peekPage].Payload != "1001" || all[len(all)-1].State != apitypes.Scheduled {
		t.Errorf("it shows %d messages", len(all))
	}
	found := peeked(t, "q", "--grep", "1999")
	if len(found) != 2 || len(peeked(t, "q")) != 20 || len(peeked(t, "two")) != 0 {
		t.Fatalf("it finds %+v", found)
	}
	same(t, peeked(t, "q", "--state", "ready", "--after", found[0].ID, "-n", "2")[1].Payload, "2000")
	same(t, peeked(t, "q", "--id", found[1].ID)[0].Payload, "later 1999")
	fails(t, "no vhost 'absent'", "peek", "q", "-p", "absent")
}

func TestTransfersSayWhatStayedAndNeverGuessAll(t *testing.T) {
	startLocalNode(t)
	succeed(t, numbers(1, 5), "publish", "", "q", "--lines")
	fails(t, "--id, --grep or --all", "delete", "q")
	fails(t, "--grep is empty", "replay", "q", "--grep", "")
	fails(t, "not UTF-8", "delete", "q", "--grep", "\xff")
	fails(t, "--id is empty", "replay", "q", "--id", "")
	same(t, fails(t, "stayed", "move", "q", "two", "--all"), "Moved 2 messages.\n  2 to queue two\nLeft 3 messages: queue 'two' in vhost '/' is full.\n")
	same(t, succeed(t, "", "delete", "q", "--id", peeked(t, "q")[1].ID), "Deleted 1 message.\n")
	same(t, succeed(t, "", "consume", "q", "-n", "2"), "3\n5\n")
}

func TestResponsesHoldNoEscapes(t *testing.T) {
	startLocalNode(t)
	const hostile = "\x1b[2J\u009b\u202e"
	name, err := json.Marshal(hostile)
	check(t, err)
	succeed(t, `{"queues": [{"vhost": "/", "name": `+string(name)+`, "durable": true}]}`, "ctl", "import_definitions")
	succeed(t, "", "publish", "", hostile, hostile, "-H", hostile+"="+hostile, "--type", hostile)
	succeed(t, "", "publish", "", hostile+"!", "", "--allow-unroutable")
	for _, args := range [][]string{{"peek", hostile}, {"drops"}, {"doctor"}, {"explain", "", hostile}, {"move", "q", hostile, "--all"}} {
		for _, form := range []string{"--json=false", "--json"} {
			succeed(t, "", "publish", "", "q", "m")
			var out bytes.Buffer
			_ = execute(t.Context(), nil, &out, append(args, form)...) // the doctor fails
			if !strings.Contains(out.String(), "[2J") || strings.ContainsAny(out.String(), "\x1b\u009b\u202e") {
				t.Errorf("%q %s prints %q", args, form, out.String())
			}
		}
	}
}
