package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a broker that the benchmark started: a shell command, and whatever else is in the process group that it
// leads.
type process struct {
	group int
	kill  context.CancelFunc
	ended chan struct{} // closed once the leader is reaped and the group has been sent SIGKILL
}

// startProcess runs command with dir in $BENCH_DIR, and its output in the file log. If it ends
// without being told to, died gets the reason.
func startProcess(command, dir, log string, died func(error)) (*process, error) {
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Env = append(os.Environ(), "BENCH_DIR="+dir)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		kill()
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	p := &process{group: cmd.Process.Pid, kill: kill, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		if ctx.Err() == nil {
			_ = cmd.Cancel() // for what it left behind, if anything
			died(fmt.Errorf("the --start command ended (%v), but it must run the broker in the foreground; its last output: %q",
				cmd.ProcessState, lastOutput(log)))
		}
	}()
	return p, nil
}

func lastOutput(log string) []byte {
	const most = 600
	output, _ := os.ReadFile(log) // only to enrich another error
	return bytes.TrimSpace(output[max(0, len(output)-most):])
}

// stop sends SIGKILL to the group, and waits until its files and ports are free.
func (p *process) stop() error {
	p.kill()
	<-p.ended
	for end := time.Now().Add(stallTimeout); time.Now().Before(end); time.Sleep(time.Millisecond) {
		if members, err := p.members(); err != nil || len(members) == 0 {
			return err
		}
	}
	return fmt.Errorf("process group %d is still there %v after SIGKILL", p.group, stallTimeout)
}

// Fields of /proc/PID/stat, counted from the one after the command's name.
const statState, statGroup, statUserTime, statSystemTime, statThreads = 0, 2, 11, 12, 17

// readStat returns nil for a process that has ended.
func readStat(dir string) []string {
	stat, _ := os.ReadFile(dir + "/stat")
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > statThreads {
		return fields
	}
	return nil
}

// members lists the /proc directories of the group's living processes.
func (p *process) members() ([]string, error) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	var members []string
	for _, dir := range dirs {
		// A process shows as a zombie once its first thread has gone, while others still hold its files.
		if stat := readStat(dir); stat != nil && stat[statGroup] == strconv.Itoa(p.group) && (stat[statState] != "Z" || stat[statThreads] != "1") {
			members = append(members, dir)
		}
	}
	return members, err
}

// processorTimes is what each of the group's processes has used so far.
func (p *process) processorTimes() (map[string]time.Duration, error) {
	const tick = time.Second / 100 // USER_HZ
	members, err := p.members()
	used := map[string]time.Duration{}
	for _, dir := range members {
		if stat := readStat(dir); stat != nil {
			user, userErr := strconv.Atoi(stat[statUserTime])
			system, systemErr := strconv.Atoi(stat[statSystemTime])
			used[dir], err = time.Duration(user+system)*tick, errors.Join(err, userErr, systemErr)
		}
	}
	return used, err
}

// processorTimesDuring is what each of the group's processes uses while work runs.
func (p *process) processorTimesDuring(work func() error) (map[string]time.Duration, error) {
	before, err := p.processorTimes()
	if err != nil {
		return nil, err
	}
	if err := work(); err != nil {
		return nil, err
	}
	used, err := p.processorTimes()
	for dir := range used {
		used[dir] -= before[dir]
	}
	return used, err
}

// Fields of /proc/PID/status.
const (
	residentNow  = "VmRSS"
	residentPeak = "VmHWM"
)

// memory sums a field over the group, in bytes.
func (p *process) memory(field string) (float64, error) {
	members, err := p.members()
	if err != nil {
		return 0, err
	}
	var total float64
	for _, dir := range members {
		status, _ := os.ReadFile(dir + "/status") // one that has just ended holds nothing
		if _, value, found := strings.Cut(string(status), "\n"+field+":"); found {
			var size float64
			if _, err := fmt.Sscanf(value, "%f kB", &size); err != nil {
				return 0, fmt.Errorf("read %s in %s/status: %w", field, dir, err)
			}
			total += size * 1024
		}
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc shows no memory for process group %d", p.group)
	}
	return total, nil
}

// resetPeak makes the kernel forget the peaks so far, such as that of starting up.
func (p *process) resetPeak() error {
	const resetPeakRSS = "5" // proc_pid_clear_refs(5)
	members, err := p.members()
	for _, dir := range members {
		if failed := os.WriteFile(dir+"/clear_refs", []byte(resetPeakRSS), 0); !errors.Is(failed, os.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}
