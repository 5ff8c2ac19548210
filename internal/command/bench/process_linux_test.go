package bench

import (
	"context"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(stallTimeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func TestAProcessIsItsWholeGroup(t *testing.T) {
	dir := t.TempDir()
	p, err := startProcess("sleep 120 & sleep 120 & wait", dir, filepath.Join(dir, "output"), func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	count := func() int {
		members, err := p.members()
		wantError(t, err, "")
		return len(members)
	}
	eventually(t, "the shell has two children", func() bool { return count() == 3 })
	wantError(t, p.resetPeak(), "")
	for _, field := range []string{residentNow, residentPeak} {
		if size, err := p.memory(field); err != nil || size < 64*kib || size > 64*mib {
			t.Errorf("%s is %v bytes: %v", field, size, err)
		}
	}
	wantError(t, p.stop(), "")
	if left := count(); left > 0 {
		t.Errorf("%d processes outlived stop", left)
	}
}

func TestProcessorTimeIsCountedForEachProcess(t *testing.T) {
	dir := t.TempDir()
	p, err := startProcess("sleep 120 & while :; do :; done", dir, filepath.Join(dir, "output"), func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "one process has worked, and the other has not", func() bool {
		used, err := p.processorTimes()
		times := slices.Sorted(maps.Values(used))
		return err == nil && len(times) == 2 && times[0] < 30*time.Millisecond && times[1] >= 50*time.Millisecond
	})
	wantError(t, p.stop(), "")
}

func TestProcessorTimeIsSummedOverTheGroupAndOnlyDuringTheWork(t *testing.T) {
	dir := t.TempDir()
	p, err := startProcess("while :; do :; done & while :; do :; done", dir, filepath.Join(dir, "output"), func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	awaitBoth := func(least time.Duration) (sum time.Duration) {
		eventually(t, "both processes have worked", func() bool {
			used, _ := p.processorTimes()
			times := slices.Sorted(maps.Values(used))
			if len(times) != 2 {
				return false
			}
			sum = times[0] + times[1]
			return times[0] >= least
		})
		return sum
	}
	earlier := awaitBoth(30 * time.Millisecond)
	var begun, ended time.Duration
	total, err := (&scenarioRun{process: p}).processorTimeDuring(func() error {
		begun = awaitBoth(0)
		ended = awaitBoth(begun + 20*time.Millisecond)
		return nil
	})
	if later := awaitBoth(0); err != nil || total < ended-begun || total > later-earlier {
		t.Errorf("the group used %v, which is not from %v to %v: %v", total, ended-begun, later-earlier, err)
	}
	wantError(t, p.stop(), "")
}

// runStarted runs a scenario with --start, and checks that no directory is left.
func runStarted(ctx context.Context, t *testing.T, command string, occupied bool) error {
	t.Helper()
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	listener, err := net.Listen("tcp", "127.0.0.2:0") // where no other test takes the port once it is free
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if !occupied {
		listener.Close()
	}
	plan := Plan{Scenarios: []string{"memory-idle"}, URLs: []string{"amqp://" + listener.Addr().String()}, Starts: []string{command}, Runs: 1}
	_, err = plan.Run(ctx, io.Discard)
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
	return err
}

func TestABrokerThatEndsIsReportedWithItsOutput(t *testing.T) {
	err := runStarted(t.Context(), t, `test -d "$BENCH_DIR" && echo no licence; exit 3`, false)
	wantError(t, err, "exit status 3")
	wantError(t, err, "no licence")
}

func TestStartRefusesAnAddressInUse(t *testing.T) {
	wantError(t, runStarted(t.Context(), t, "exit 3", true), "something listens there already")
}

func TestAnInterruptStopsTheBroker(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	t.Setenv("PID_FILE", pidFile)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		defer interrupt()
		eventually(t, "the broker runs", func() bool {
			pid, _ := os.ReadFile(pidFile)
			return len(pid) > 0
		})
	}()
	wantError(t, runStarted(ctx, t, `printf $$ >"$PID_FILE"; exec sleep 120`, false), context.Canceled.Error())
	pid, err := os.ReadFile(pidFile)
	wantError(t, err, "")
	if _, err := os.Stat("/proc/" + string(pid)); err == nil {
		t.Errorf("process %s is still there", pid)
	}
}
