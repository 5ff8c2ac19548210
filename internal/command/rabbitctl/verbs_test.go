package rabbitctl

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi"
)

func (n *node) connect(t *testing.T, vhost string) (*amqp.Channel, <-chan *amqp.Error) {
	conn, err := amqp.DialConfig(n.AMQPURL(), amqp.Config{Vhost: vhost, Properties: amqp.Table{"connection_name": "a\nb"}})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch, conn.NotifyClose(make(chan *amqp.Error, 1))
}

func TestWhatAClientDoesIsListed(t *testing.T) {
	n := startNode(t)
	ch, _ := n.connect(t, "/")
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	for range 3 {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("hello")}))
	}
	must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("q", "tag", false, false, false, false, amqp.Table{"x-priority": 3})
	must(t, err)
	<-deliveries

	expect(t, "q\t3\t2\t1\t15\t1\n", "list_queues", "-s", "name,messages,messages_ready,messages_unacknowledged,message_bytes,consumers")
	expect(t, "q\t0\t0\t\n", "list_queues", "-s", "name,messages_delayed,messages_parked,head_message_timestamp")
	expect(t, "Listing connections ...\nuser\tpeer_host\tpeer_port\tstate\nguest\t127.0.0.1\t…\trunning\n", "list_connections")
	expect(t, "{0,9,1}\t[…{\"connection_name\",\"a\\nb\"}]\n", "list_connections", "-s", "protocol", "client_properties")
	expect(t, "[\n{\"host\":[127,0,0,1],\"channels\":1,\"ssl\":false}\n]\n", "list_connections", "host", "channels", "ssl", "--formatter", "json")
	expect(t, expect(t, "<"+n.name+".….0>\n", "list_connections", "-s", "pid"), "list_channels", "-s", "connection")
	channel := strings.TrimSpace(expect(t, "<…>\n", "list_channels", "-s", "pid"))
	expect(t, "Listing channels ...\npid\tuser\tconsumer_count\tmessages_unacknowledged\n"+channel+"\tguest\t1\t1\n", "list_channels")
	expect(t, "Listing consumers in vhost / ...\nqueue_name\tchannel_pid\tconsumer_tag\tack_required\tprefetch_count\tactive\targuments\n"+
		"q\t"+channel+"\ttag\ttrue\t1\ttrue\t[{\"x-priority\",3}]\n", "list_consumers")

	expect(t, "! Error:\n! …in use\n[69]\n", "delete_queue", "-q", "q", "--if-unused")
	expect(t, "! Error:\n! …not empty\n[69]\n", "delete_queue", "-q", "q", "--if-empty")
	expect(t, "Queue was successfully deleted with 2 ready messages\n", "delete_queue", "-q", "q")
}

func TestConnectionsAreClosedWithTheReason(t *testing.T) {
	n := startNode(t)
	expect(t, "", "add_vhost", "-q", "v")
	expect(t, "", "set_permissions", "-q", "-p", "v", "guest", "", "", "")
	closedWith := func(closed <-chan *amqp.Error, want string) {
		t.Helper()
		if reason := <-closed; reason.Code != amqp.ConnectionForced || !strings.HasSuffix(reason.Reason, want) {
			t.Fatalf("it was closed with %v", reason)
		}
	}
	for _, column := range []string{"pid", "name"} {
		_, closed := n.connect(t, "/")
		id := strings.TrimSpace(expect(t, "…\n", "list_connections", "-s", column))
		expect(t, "Closing connection "+id+", reason: by\\nit...\n", "close_connection", id, "by\nit")
		closedWith(closed, `by\nit`)
	}
	expect(t, "", "close_connection", "-q", "<rabbit@gone.1.2.3>", "why")
	expect(t, "! Error:\n! \"bogus\" is neither…\n[69]\n", "close_connection", "-q", "bogus", "why")

	_, spared := n.connect(t, "/")
	for range 3 {
		n.connect(t, "v")
	}
	expect(t, "Closing 1 connections in vhost v, reason: why...\nClosed 1 connections\n", "close_all_connections", "-p", "v", "--limit", "1", "why")
	expect(t, "Closing all connections in vhost v, reason: why...\nClosed 2 connections\n", "close_all_connections", "-p", "v", "why")
	expect(t, "", "close_all_user_connections", "-q", "", "why")
	expect(t, "Closing connections of user guest, reason: hers...\n", "close_all_user_connections", "guest", "hers")
	closedWith(spared, "hers")
	_, closed := n.connect(t, "v")
	expect(t, "Closed 1 connections\n", "close_all_connections", "-q", "--global", "all")
	closedWith(closed, "all")
}

func TestDefinitionsMoveBetweenNodes(t *testing.T) {
	startNode(t)
	file := filepath.Join(t.TempDir(), "definitions.json")
	hash := strings.TrimSpace(expect(t, "…\n", "hash_password", "-q", "pw é"))
	expect(t, "", "add_user", "-q", "ann", hash, "--pre-hashed-password")
	expect(t, "Exporting definitions in JSON to a file at \""+file+"\" ...\n", "export_definitions", file)
	info, err := os.Stat(file)
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
	saved, err := os.ReadFile(file)
	must(t, err)
	expect(t, string(saved), "export_definitions", "-")

	startNode(t)
	expect(t, "", "import_definitions", "-q", file)
	if got := transcribe(t, Control("ctl"), "\ufeff", "import_definitions", "-q"); !strings.Contains(got, "The input is empty") {
		t.Errorf("a byte order mark alone gives %s", got)
	}
	for _, typed := range []string{"pw é", "pw é\r\nmore", "\ufeffpw é\n", "\xff\xfep\x00w\x00 \x00\xe9\x00\r\x00\n\x00"} {
		if got := transcribe(t, Control("ctl"), typed, "authenticate_user", "-q", "ann"); got != "Success\n" {
			t.Errorf("the password %q gives %s", typed, got)
		}
	}
	expect(t, "! Error:\n! The password is not in UTF-8\n[65]\n", "change_password", "-q", "ann", "pw \xe9")
}

func TestAURLHasTheRightsOfItsUser(t *testing.T) {
	n := startNode(t)
	at := func(login string) string { return "--url=http://" + login + "@" + n.HTTPAddr() }
	expect(t, "", "add_vhost", "-q", "v")
	expect(t, "", "add_user", "-q", "ann", "guest")
	expect(t, "", "set_user_tags", "-q", "ann", "monitoring", "policymaker")
	expect(t, "name\ttype\n⋮\n", at("guest:guest"), "list_exchanges", "-q", "-p", "v") // where guest has no permissions
	expect(t, "/\nv\n", at("ann:guest"), "list_vhosts", "-s")
	expect(t, "! Error:\n! http://"+n.HTTPAddr()+" refused the login of user \"ann\"\n[77]\n", at("ann:s3cret"), "list_vhosts", "-s")
	for _, command := range []string{
		"status", "shutdown", "set_vm_memory_high_watermark 0", "set_disk_free_limit 1", "authenticate_user guest guest",
		"set_user_tags ann administrator", "delete_queue q",
	} {
		expect(t, "! Error:\n! Not administrator user\n[77]\n", append(strings.Fields(command), "-q", at("ann:guest"))...)
	}
	expect(t, "! Error (argument validation): too many arguments.\n! Arguments given:\n! \tlist_users http://host\n[64]\n", "list_users", "http://ann:s3cret@host")
}

func TestShutdownReturnsWhenTheDirectoryIsFree(t *testing.T) {
	n := startNode(t)
	expect(t, "", "stop", "-q")
	awaited := make(chan string)
	go func() { awaited <- transcribe(t, Control("ctl"), "", "await_startup") }()
	next, err := usagi.Start(usagi.Config{DataDir: n.dir, AMQPAddr: "127.0.0.1:0"})
	must(t, err)
	defer next.Close()
	if got := <-awaited; got != "" {
		t.Errorf("await_startup gives %s", got)
	}
	expect(t, "", "shutdown", "-q", "--no-wait")
	<-next.Done()
}

func TestWaitEndsWithTheProcess(t *testing.T) {
	t.Setenv("USAGI_URL", "")
	ended := exec.CommandContext(t.Context(), os.Args[0], "-test.list=^$")
	must(t, ended.Run())
	expect(t, "! Error:\n! process_not_running\n[69]\n", "wait", "--pid", strconv.Itoa(ended.Process.Pid), "--data-dir", t.TempDir())
}

func TestAwaitStartupSaysWhyEvenIfTimeEndsWithinAPoll(t *testing.T) {
	ctx, endTime := context.WithCancel(t.Context())
	defer endTime()
	var polls atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if polls.Add(1) > 1 {
			endTime()
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}))
	defer proxy.Close()
	var said strings.Builder
	if code := Control("ctl").Run(ctx, []string{"await_startup", "--url", proxy.URL}, nil, &said, &said); code != exitUnavailable || !strings.HasSuffix(said.String(), ": EOF\n") {
		t.Errorf("it ends with %d and %q", code, said.String())
	}
}

func TestANodeThatHangsTimesOut(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	expect(t, "! Error: operation list_users on node rabbit@127.0.0.1 timed out. Timeout value used: 1000\n[75]\n",
		"list_users", "-t", "1", "--url", "http://"+silent.Addr().String())
}

func TestStatusInJSON(t *testing.T) {
	n := startNode(t)
	var status struct {
		PID     int
		Version string `json:"rabbitmq_version"`
		Totals  map[string]int
	}
	must(t, json.Unmarshal([]byte(expect(t, "…\n", "status", "--formatter", "json")), &status))
	if status.PID != os.Getpid() || status.Version != "4.2.0" || status.Totals["virtual_host_count"] != 1 {
		t.Errorf("the status is %+v", status)
	}
	expect(t, `{…"running_nodes":["`+n.name+`"]…}`+"\n", "cluster_status", "--formatter", "json")
}

func TestCompletion(t *testing.T) {
	startNode(t)
	transcribe(t, Control("ctl"), `{"vhosts": [{"name": "v"}], "queues": [{"vhost": "v", "name": "jobs"}, {"vhost": "v", "name": "j\u001b"}]}`, "import_definitions")
	for line, want := range map[string]string{
		"list_q":                      "list_queues",
		"-p v purge_queue ":           "jobs",
		"purge_queue -p v jobs ":      "",
		"list_queues -p ":             "/ v",
		"list_queues name messages_u": "messages_unacknowledged",
		"list_users --formatter j":    "json",
		"set_policy --a":              "--apply-to",
		"set_user_tags ":              "guest",
		"help stat":                   "status",
		"nonsense ":                   "",
		"import_definitions ":         "(files)",
		"--data-dir ":                 "(files)",
	} {
		words := strings.Split(line, " ")
		got, files := Control("ctl").Complete(t.Context(), words[:len(words)-1], words[len(words)-1])
		for i := range got {
			got[i], _, _ = strings.Cut(got[i], "\t")
		}
		if files {
			got = append(got, "(files)")
		}
		got = slices.DeleteFunc(got, func(name string) bool { return name == "messages_unacknowledged_ram" })
		if strings.Join(got, " ") != want {
			t.Errorf("%q completes to %q, not %q", line, got, want)
		}
	}
}

func TestEveryVerbIsTestedAndDocumented(t *testing.T) {
	read := func(patterns ...string) (all string) {
		for _, pattern := range patterns {
			files, _ := filepath.Glob(pattern)
			for _, file := range files {
				text, err := os.ReadFile(file)
				must(t, err)
				all += string(text)
			}
		}
		return all
	}
	tests, manual := read("testdata/*.txt", "*_test.go"), read("../../../docs/commands.md")
	for v := range Control("ctl").verbs() {
		if !strings.Contains(tests, "$ "+v.name()) && !strings.Contains(tests, `"`+v.name()+`"`) {
			t.Errorf("no test runs %s", v.name())
		}
		if !strings.Contains(manual, "`"+v.name()+"`") {
			t.Errorf("the manual lacks %s", v.name())
		}
		if slices.Contains(unsupportedVerbs, v.name()) {
			t.Errorf("%s is said to be lacking", v.name())
		}
		expect(t, "\nUsage\n\nrabbitmqctl [<option>...] "+v.usage+"\n⋮\n", v.name(), "--help")
	}
}

func TestOfManyWhoAddOneUserAtOnceOneSucceeds(t *testing.T) {
	startNode(t)
	var added [4]bool
	var all sync.WaitGroup
	for i := range added {
		all.Go(func() {
			added[i] = transcribe(t, Control("rabbitmqctl"), "", "-q", "add_user", "ada", fmt.Sprint("secret", i)) == ""
		})
	}
	all.Wait()
	winner := slices.Index(added[:], true)
	if winner < 0 || slices.Contains(added[winner+1:], true) {
		t.Fatalf("these succeeded: %v", added)
	}
	expect(t, "Success\n", "-q", "authenticate_user", "ada", fmt.Sprint("secret", winner))
}
