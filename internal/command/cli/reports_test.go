package cli

import (
	"bytes"
	"strings"
	"testing"
)

// stderrOf returns what a command that succeeds writes to standard error.
func stderrOf(t *testing.T, input string, args ...string) string {
	t.Helper()
	var said bytes.Buffer
	root := rootCommand()
	root.SetIn(strings.NewReader(input))
	root.SetOut(new(bytes.Buffer))
	root.SetErr(&said)
	root.SetArgs(args)
	check(t, root.ExecuteContext(t.Context()))
	return said.String()
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestPublishSaysThatItsMessageWasADuplicate(t *testing.T) {
	startLocalNode(t)
	succeed(t, `{"queues": [{"vhost": "/", "name": "once", "durable": true, "arguments": {"x-message-deduplication": true}}]}`, "ctl", "import_definitions")
	publish := []string{"publish", "", "once", "-H", "x-deduplication-header=a", "-H", "sum:=12000.0", "--priority", "3", "--type", "order"}
	same(t, stderrOf(t, "first\xff", publish...), "")
	mentions(t, stderrOf(t, "second", publish...), "discarded as a duplicate by the queue 'once'")
	mentions(t, stderrOf(t, "\nthird\n", append(publish, "--lines")...), "Line 2: It was discarded")
	mentions(t, succeed(t, "", "peek", "once"), "6 B, persistent", "sum: 12000\n", "priority           3", "type               order", "66 69 72 73 74 ff")
	failsWith(t, execute(t.Context(), nil, new(bytes.Buffer), "publish", "", "absent", "m", "-H", "x-deduplication-header=a"), `there is no queue "absent"`)
	failsWith(t, execute(t.Context(), nil, new(bytes.Buffer), "publish", "absent", "", "m", "-H", "x-deduplication-header=a"), "no exchange 'absent'")
}

func TestADelayedMessageIsReportedFoundAndDeleted(t *testing.T) {
	startLocalNode(t)
	succeed(t, `{"exchanges": [{"vhost": "/", "name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}]}`, "ctl", "import_definitions")
	for _, body := range []string{`{"total":12.50}`, `{"total":9}`} {
		mentions(t, stderrOf(t, body, "publish", "later", "", "-H", "x-delay:=60000"), "It waits in the exchange 'later' until")
	}
	mentions(t, succeed(t, "", "peek", "later", "--delayed-exchange", "--grep", `"total": 12.50`), `found in           body: {"total":12.50}`)
	same(t, succeed(t, "", "delete", "later", "--delayed-exchange", "--grep", `"total": 12.50`), "Deleted 1 message.\n")
	mentions(t, stderrOf(t, "", "peek", "later", "--delayed-exchange"), "1 message shown, of 1 scheduled.")
}
