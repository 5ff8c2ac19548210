package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi"
)

func runOn(t *testing.T, dir string) (stop func()) {
	node, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0"})
	check(t, err)
	t.Setenv("USAGI_DATA_DIR", dir)
	return func() { check(t, node.Close()) }
}

func TestBackUpRestoreCheckAndSalvage(t *testing.T) {
	startLocalNode(t)
	work := t.TempDir()
	file, dir, saved := filepath.Join(work, "backup"), filepath.Join(work, "restored"), filepath.Join(work, "saved")
	succeed(t, "one\ntwo\n", "publish", "", "q", "--lines")
	succeed(t, "", "publish", "", "log", "THE ONLY ENTRY")
	check(t, os.WriteFile(file, []byte("older"), 0o644))
	shows(t, succeed(t, "", "backup", file), "Backed up 3 queues with 3 messages to "+file)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v: %v", info.Mode(), err)
	}
	fails(t, "is in use by another usagi", "check")
	fails(t, "is not empty", "restore", file, "--data-dir", os.Getenv("USAGI_DATA_DIR"))

	whole := succeed(t, "", "backup", "-")
	failsWith(t, execute(t.Context(), strings.NewReader(whole[:len(whole)-1]), os.Stdout, "restore", "-", "--data-dir", dir), "standard input is cut short")
	fails(t, "is not a node's data directory", "check", "--data-dir", dir)
	shows(t, succeed(t, "", "restore", file, "--data-dir", dir), "Restored 3 queues with 3 messages")
	shows(t, succeed(t, "", "check", "--data-dir", dir), "is sound. It has 3 queues with 3 messages.")

	packs, _ := filepath.Glob(filepath.Join(dir, "shard-1", "*.pack"))
	data, err := os.ReadFile(packs[0])
	check(t, err)
	check(t, os.WriteFile(packs[0], []byte(strings.Replace(string(data), "ONLY", "only", 1)), 0o600))
	shows(t, fails(t, "exit code 1", "check", "--data-dir", dir), "DAMAGE: "+packs[0], "│ REMARKS ", "│ log ", "lost offsets 0 to 0", "To save 3 queues with 2 messages")
	shows(t, succeed(t, "", "check", "--data-dir", dir, "--salvage-into", saved, "--json"), `"name":"log","lost":1,"kept":0`)

	defer runOn(t, saved)()
	succeed(t, "", "publish", "", "log", "the next")
	same(t, succeed(t, "", "consume", "q", "--count", "2"), "one\ntwo\n")
	shows(t, succeed(t, "", "consume", "log", "--offset", "first", "--count", "1", "--json"), `"x-stream-offset":1`, "the next")
}

func TestABackupThatFailsLeavesTheOlderOne(t *testing.T) {
	node := startLocalNode(t)
	succeed(t, `{"users": [{"name": "watcher", "password": "pw", "tags": "monitoring,policymaker"}]}`, "ctl", "import_definitions")
	work := t.TempDir()
	file := filepath.Join(work, "backup")
	check(t, os.WriteFile(file, []byte("older"), 0o600))
	fails(t, "administrator", "backup", file, "--url", "http://watcher:pw@"+node.HTTPAddr())
	fails(t, "cannot be the name of a plain file", "backup", work)
	fails(t, "no such file or directory", "backup", filepath.Join(work, "nowhere", "backup"))
	left, _ := os.ReadDir(work)
	if data, _ := os.ReadFile(file); len(left) != 1 || string(data) != "older" {
		t.Errorf("there are %v, and the file has %q", left, data)
	}
}
