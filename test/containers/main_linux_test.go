package containers

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/command/cli"
)

const (
	repository = "../.."
	isolated   = "USAGI_TEST_ISOLATED" // has the directory for all files, once the tests are in their namespaces
	patience   = 2 * time.Minute
)

var base = flag.String("base", "/", "the root of the Debian on which the image is made")

func TestMain(m *testing.M) {
	if !strings.HasSuffix(os.Args[0], ".test") { // this binary is the image's usagi
		os.Exit(cli.Main())
	}
	flag.Parse()
	if os.Getenv(isolated) != "" || testing.Short() || os.Geteuid() != 0 {
		_ = flag.Set("test.parallel", "8") // they mostly wait
		os.Exit(m.Run())
	}
	if err := runIsolated(); err != nil {
		fmt.Println("in namespaces of their own, the tests ended with:", err)
		os.Exit(1)
	}
}

func runIsolated() error {
	dir, err := os.MkdirTemp("", "containers")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolated+"="+dir), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	if err := cmd.Start(); err != nil && os.Getenv("CI") == "" {
		fmt.Println("skipped, since this root may not make namespaces:", err)
		return nil
	}
	return cmd.Wait()
}

// need skips a test that cannot run here, and otherwise has it run beside the others.
func need(t *testing.T, programs ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts containers")
	}
	lacks := t.Skip
	if os.Getenv("CI") != "" {
		lacks = t.Fatal
	}
	if os.Getenv(isolated) == "" {
		lacks("it needs root")
	}
	for _, program := range append(programs, "ip", "nsenter") {
		if _, err := exec.LookPath(program); err != nil {
			lacks(err)
		}
	}
	setUpEngine(t)
	// Other programs read these files, which go test would not take into account as it caches the result.
	must(t, fs.WalkDir(os.DirFS(repository), "packaging", func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(repository + "/" + path)
		return err
	}))
	t.Parallel()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

func refused(t *testing.T, cmd *exec.Cmd, reason string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), reason) {
		t.Fatalf("%v should fail with %q, but gave %v:\n%s", cmd.Args, reason, err, out)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(end) || t.Failed() {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
