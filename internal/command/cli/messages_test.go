package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi"
)

// startLocalNode starts the node that a command with no flags will find, with a few queues.
func startLocalNode(t *testing.T) *usagi.Broker {
	dir := t.TempDir()
	node, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0"})
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	t.Setenv("USAGI_DATA_DIR", dir)
	t.Setenv("USAGI_URL", "")
	succeed(t, `{"queues": [{"vhost": "/", "name": "q", "durable": true},
		{"vhost": "/", "name": "two", "durable": true, "arguments": {"x-max-length": 2, "x-overflow": "reject-publish"}},
		{"vhost": "/", "name": "log", "durable": true, "arguments": {"x-queue-type": "stream"}}]}`, "ctl", "import_definitions")
	return node
}

func execute(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	root := rootCommand()
	root.SilenceUsage, root.SilenceErrors = true, true
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(io.Discard)
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

func succeed(t *testing.T, input string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	check(t, execute(t.Context(), strings.NewReader(input), &out, args...))
	return out.String()
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("it gives %v, not %q", err, want)
	}
}

func numbers(from, to int) (lines string) {
	for n := from; n <= to; n++ {
		lines += fmt.Sprintln(n)
	}
	return lines
}

func depthOfQ(t *testing.T) string {
	t.Helper()
	_, after, _ := strings.Cut("\n"+succeed(t, "", "ctl", "list_queues", "-s"), "\nq\t")
	depth, _, _ := strings.Cut(after, "\n")
	return depth
}

func TestBodiesComeOutAsTheyWentIn(t *testing.T) {
	node := startLocalNode(t)
	const binary = "\x00\xff\x1b[2J\r\n"
	succeed(t, binary, "publish", "", "q")
	succeed(t, binary, "publish", "", "q", "--url", "http://guest:guest@"+node.HTTPAddr())
	succeed(t, "ignored", "publish", "", "q", "")
	succeed(t, "\ufeffa\r\n\r\nb", "publish", "", "q", "--lines")
	same(t, succeed(t, "", "consume", "q", "-n", "1", "--delimiter", ""), binary)
	same(t, succeed(t, "", "consume", "q", "-n", "1", "--json"),
		`{"exchange":"","payload":"AP8bWzJKDQo=","payload_encoding":"base64","properties":{"delivery_mode":2},"redelivered":false,"routing_key":"q"}`+"\n")
	same(t, succeed(t, "", "consume", "q", "-n", "3", "-0"), "\x00\ufeffa\x00b\x00")
	same(t, succeed(t, "", "consume", "q", "--idle", "1ms"), "")
}

func TestAByteOrderMarkIsPartOfABody(t *testing.T) {
	startLocalNode(t)
	for _, mark := range []string{"\ufeff", "\xff\xfe", "\xfe\xff"} {
		line := mark + `{"a":1}` + "\n"
		for _, route := range [][]string{nil, {"-H", "x-delay:=0"}} { // over AMQP, and over HTTP
			succeed(t, line, append([]string{"publish", "", "q"}, route...)...)
			same(t, succeed(t, "", "consume", "q", "-n", "1", "--delimiter", ""), line)
		}
		succeed(t, line+line, "publish", "", "q", "--lines")
		same(t, succeed(t, "", "consume", "q", "-n", "2"), line+line)
	}
}

func TestPropertiesAndHeadersTravel(t *testing.T) {
	node := startLocalNode(t)
	succeed(t, "", "publish", "", "q", "é\u009b", "--transient", "--priority", "3", "--expiration", "1m", "--content-type", "text/plain",
		"--content-encoding", "e", "--message-id", "m", "--correlation-id", "c", "--reply-to", "r", "--type", "t", "--app-id", "a",
		"-H", "text=1,a=b", "-H", `json:={"list":[9007199254740993,2.5,true,null]}`)
	same(t, succeed(t, "", "consume", "q", "-n", "1", "--json"), `{"exchange":"","payload":"é\u009b","payload_encoding":"string","properties":{`+
		`"app_id":"a","content_encoding":"e","content_type":"text/plain","correlation_id":"c","delivery_mode":1,"expiration":"60000",`+
		`"headers":{"json":{"list":[9007199254740993,2.5,true,null]},"text":"1,a=b"},"message_id":"m","priority":3,"reply_to":"r","type":"t"},`+
		`"redelivered":false,"routing_key":"q"}`+"\n")

	conn, err := amqp.Dial(node.AMQPURL())
	check(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(t, err)
	var deep any = []any{math.NaN(), amqp.Decimal{Scale: 1, Value: 15}, []byte{0xff}, float32(0.1)}
	for range 60 {
		deep = []any{deep}
	}
	check(t, ch.Publish("", "q", false, false, amqp.Publishing{Headers: amqp.Table{"odd": deep}}))
	shows(t, succeed(t, "", "consume", "q", "-n", "1", "--json"), strings.Repeat("[", 61)+`"NaN",1.5,"/w==",0.1]`)
}

func TestAFailureNamesItsCause(t *testing.T) {
	startLocalNode(t)
	for want, args := range map[string][]string{
		`there is no queue "nope"`:           {"publish", "", "nope", "x"},
		`no binding of exchange "amq.topic"`: {"publish", "amq.topic", "k", "x"},
		"no exchange 'nope'":                 {"publish", "nope", "k", "x"},
		`cannot open vhost "nope"`:           {"publish", "-p", "nope", "", "q", "x"},
		"line 3: the message was refused: a queue that it goes to is full, though any other has taken it; 2 confirmed, 0 unroutable, 1 refused": {"publish", "", "two", "-l"},
		"the key has 256 bytes":      {"publish", "", strings.Repeat("k", 256), "x"},
		"neither NAME=TEXT":          {"publish", "", "q", "x", "-H", "a: b"},
		"no JSON after it":           {"publish", "", "q", "x", "-H", "a:=1 2"},
		"does not fit in 64 bits":    {"publish", "", "q", "x", "-H", "a:=[99999999999999999999]"},
		"takes no BODY":              {"publish", "", "q", "x", "-l"},
		"usagi publish EXCHANGE KEY": {"publish", "q"},
		"unknown flag: -u;":          {"consume", "q", "-url=http://u:s3cret@127.0.0.1"},
		"no queue 'nope'":            {"consume", "nope"},
		"name is empty":              {"consume", ""},
		"--count is 0":               {"consume", "q", "-n", "0"},
		"--prefetch is 65536":        {"consume", "q", "--prefetch", "65536"},
		"got 'soon'":                 {"consume", "log", "--offset", "soon"},
	} {
		failsWith(t, execute(t.Context(), strings.NewReader(numbers(1, 3)), io.Discard, args...), want)
	}
	succeed(t, "", "publish", "", "nope", "x", "--allow-unroutable")
	same(t, depthOfQ(t), "0")
}

func TestAFailureDeepInTheInputNamesItsLine(t *testing.T) {
	startLocalNode(t)
	succeed(t, "", "ctl", "set_policy", "full", "^q$", `{"max-length": 3000, "overflow": "reject-publish"}`)
	err := execute(t.Context(), strings.NewReader("\n"+numbers(1, 6000)), io.Discard, "publish", "", "q", "-l")
	failsWith(t, err, "line 3002: the message was refused")
	var refused int
	if _, tally, _ := strings.Cut(fmt.Sprint(err), "; "); !strings.HasSuffix(tally, " refused") {
		t.Errorf("some were left unanswered: %v", err)
	} else if _, err := fmt.Sscanf(tally, "3000 confirmed, 0 unroutable, %d refused", &refused); err != nil || refused > publishWindow {
		t.Errorf("the tally is %q", tally)
	}

	broken := io.MultiReader(strings.NewReader("a\nb\n"), iotest.ErrReader(errors.New("broken")))
	failsWith(t, execute(t.Context(), broken, io.Discard, "publish", "", "log", "-l"), "line 3: broken; 2 confirmed")
}

// A readerFunc is input that does something when it is first read, and is then at its end.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnAlarmFailsAPublish(t *testing.T) {
	startLocalNode(t)
	setWatermark := func(fraction string) {
		if err := execute(t.Context(), nil, io.Discard, "ctl", "set_vm_memory_high_watermark", fraction); err != nil {
			t.Error(err)
		}
	}
	setWatermark("0")
	failsWith(t, execute(t.Context(), nil, io.Discard, "publish", "", "q", "x"), "nothing was published")
	setWatermark("1")
	same(t, depthOfQ(t), "0")
	failsWith(t, execute(t.Context(), readerFunc(func() { setWatermark("0") }), io.Discard, "publish", "", "q"), "being low on memory")
	setWatermark("1")
}

func TestACountFetchesNoMoreThanItself(t *testing.T) {
	startLocalNode(t)
	succeed(t, numbers(1, 2000), "publish", "", "q", "-l")
	same(t, succeed(t, "", "consume", "q", "-n", "1500"), numbers(1, 1500))
	same(t, succeed(t, "", "consume", "q", "-n", "7", "--prefetch", "3"), numbers(1501, 1507))
	if next := succeed(t, "", "consume", "q", "-n", "1", "--json"); !strings.Contains(next, `"1508"`) || !strings.Contains(next, `"redelivered":false`) {
		t.Errorf("the next is %s", next)
	}
	same(t, depthOfQ(t), "492")
}

func TestWhatWasFetchedAheadSpendsNoDelivery(t *testing.T) {
	startLocalNode(t)
	succeed(t, "", "ctl", "set_policy", "strict", "^q$", `{"delivery-limit": 0}`)
	succeed(t, numbers(1, 200), "publish", "", "q", "-l")
	for range 3 {
		check(t, execute(t.Context(), nil, writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE }), "consume", "q"))
	}
	same(t, depthOfQ(t), "200")
}

func TestAStreamIsReadFromAnOffset(t *testing.T) {
	startLocalNode(t)
	succeed(t, numbers(0, 4), "publish", "", "log", "-l")
	for offset, want := range map[string]string{"first": "0\n1\n", "3": "3\n4\n", "1h": "0\n1\n", "2020-01-01T00:00:00Z": "0\n1\n"} {
		same(t, succeed(t, "", "consume", "log", "--offset", offset, "-n", "2"), want)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(text []byte) (int, error) { return f(text) }

func TestWhatIsNotWrittenStaysInTheQueue(t *testing.T) {
	startLocalNode(t)
	succeed(t, numbers(1, 100), "publish", "", "q", "-l")
	failsWith(t, execute(t.Context(), nil, writerFunc(func(text []byte) (int, error) {
		if string(text) == "4\n" {
			return 0, errors.New("no space")
		}
		return len(text), nil
	}), "consume", "q"), "no space")

	interrupted, interrupt := context.WithCancel(t.Context())
	check(t, execute(interrupted, nil, writerFunc(func(text []byte) (int, error) {
		if string(text) == "6\n" {
			interrupt()
			<-t.Context().Done() // as a terminal that is not scrolling
		}
		return len(text), nil
	}), "consume", "q"))
	same(t, succeed(t, "", "consume", "q", "-n", "95"), numbers(6, 100))
}

func TestAConsumerEndsWithItsQueue(t *testing.T) {
	startLocalNode(t)
	succeed(t, "", "publish", "", "q", "x")
	failsWith(t, execute(t.Context(), nil, writerFunc(func(text []byte) (int, error) {
		return len(text), execute(t.Context(), nil, io.Discard, "ctl", "delete_queue", "q")
	}), "consume", "q"), "the queue was deleted")
}

func TestAPipeThatClosesOrASignalLosesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says what a pipe still holds")
	}
	startLocalNode(t)
	succeed(t, numbers(1, 100), "publish", "", "q", "-l")
	for i, end := range []func(*exec.Cmd, io.Closer) error{
		func(_ *exec.Cmd, pipe io.Closer) error { return pipe.Close() },
		func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(os.Interrupt) },
	} {
		cmd := usagiCommand(t, "consume", "q")
		pipe, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		line, err := bufio.NewReader(pipe).ReadString('\n')
		check(t, errors.Join(err, end(cmd, pipe), cmd.Wait()))
		same(t, line, fmt.Sprintln(i+1))
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "rest"))
	check(t, err)
	check(t, errors.Join(execute(t.Context(), nil, file, "consume", "q", "-n", "98"), file.Close()))
	rest, err := os.ReadFile(file.Name())
	check(t, err)
	same(t, string(rest)+depthOfQ(t), numbers(3, 100)+"0")
}

func TestLinksAnswerAsRabbitMQsTools(t *testing.T) {
	startLocalNode(t)
	for line, want := range map[string]string{
		"rabbitmqctl -q add_vhost completion":    "0 ",
		"rabbitmqctl -s delete_vhost nope":       "65 Virtual host 'nope' does not exist\n",
		"rabbitmqctl __complete purge_queue t":   "0 two\n",
		"rabbitmqctl completion fish":            "0 # fish completion for rabbitmqctl",
		"rabbitmq-diagnostics -q ping":           "0 Ping succeeded\n",
		"rabbitmq-plugins list -q -m prometheus": "0 rabbitmq_prometheus\n",
		"usagi ctl":                              "64 Error (argument validation): no command",
		"usagi __complete consume ":              "0 log\nq\ntwo\n",
	} {
		words := strings.Split(line, " ")
		cmd := usagiCommand(t, words[1:]...)
		cmd.Args[0] = "/usr/sbin/" + words[0]
		cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
		output, _ := cmd.CombinedOutput()
		if got := fmt.Sprintf("%d %s", cmd.ProcessState.ExitCode(), output); !strings.HasPrefix(got, want) || want == "0 " && got != want {
			t.Errorf("%s gives %q, not %q", line, got, want)
		}
	}
}

func TestLinesInUTF16AreRefused(t *testing.T) {
	for _, input := range []string{"\xff\xfea\x00\n\x00b\x00", "\xfe\xff\x00a\x00\n\x00b"} {
		if got := slices.Collect(readLines(strings.NewReader(input))); len(got) != 1 || !errors.Is(got[0].err, errUTF16) {
			t.Errorf("%q is read as %+v", input, got)
		}
	}
}
