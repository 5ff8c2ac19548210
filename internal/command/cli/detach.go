package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/config"
)

const (
	detachFlag = "-detached"
	// backgroundFlag marks the process that detach starts, which has a pipe to its parent as parentDescriptor.
	backgroundFlag   = "-in-background"
	parentDescriptor = 3

	// rabbitLogDir is where scripts follow the log, in a file that has the node's name.
	rabbitLogDir = "/var/log/rabbitmq"
	// A log that nobody has asked for must not fill the disk.
	detachedLogSize, detachedLogsKept = 64 << 20, 3
)

// A startReport is what a detached node tells its parent, once.
type startReport struct{ Log, Failure string }

// detach runs the command again in a session of its own, and returns when that node is ready, has begun to wait for its
// cluster, or has failed.
func detach(cmd *cobra.Command, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	reports, childsEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	child := &exec.Cmd{
		Path: self, Args: append([]string{os.Args[0], backgroundFlag}, args...),
		ExtraFiles: []*os.File{childsEnd}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := errors.Join(child.Start(), childsEnd.Close()); err != nil {
		return err
	}
	var report startReport
	if json.NewDecoder(reports).Decode(&report) != nil {
		return fmt.Errorf("the node ended as it started (%w): run it without %s to see why", child.Wait(), detachFlag)
	}
	if report.Failure != "" {
		_ = child.Wait() // it has said more than its exit code does
		return errors.New(report.Failure)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "usagi runs in the background as process %d, and logs to %q\n", child.Process.Pid, report.Log)
	return nil
}

// A detachedParent is the process that waits in detach, as its child sees it.
type detachedParent struct {
	pipe *os.File
	told sync.Once
	log  string
}

func findParent() *detachedParent {
	return &detachedParent{pipe: os.NewFile(parentDescriptor, "the pipe to the parent")}
}

// tell lets the parent return, with an error if there is one. Only the first call counts.
func (p *detachedParent) tell(err error) {
	p.told.Do(func() {
		report := startReport{Log: p.log}
		if err != nil {
			report.Failure = err.Error()
		}
		_ = json.NewEncoder(p.pipe).Encode(report) // the node goes on if its parent has been interrupted
		p.pipe.Close()
	})
}

// keepLog gives a node that has no console a log file, unless it has one, and has any crash reported there too.
func (p *detachedParent) keepLog(settings *config.Config) error {
	log := &settings.Log
	if log.Path == "" {
		log.Path, log.File, log.RotateAt, log.Keep = filepath.Join(rabbitLogDir, settings.NodeName()+".log"), log.Console, detachedLogSize, detachedLogsKept
		if reportCrashesTo(log.Path) != nil {
			if err := config.CheckDataDir(settings.DataDir); err != nil {
				return err
			}
			if err := os.MkdirAll(settings.DataDir, 0o700); err != nil {
				return fmt.Errorf("cannot create the data directory: %w", err)
			}
			log.Path = filepath.Join(settings.DataDir, "usagi.log")
		}
	}
	p.log = log.Path
	if err := errors.Join(os.MkdirAll(filepath.Dir(log.Path), 0o755), reportCrashesTo(log.Path)); err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	return nil
}

func reportCrashesTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}
