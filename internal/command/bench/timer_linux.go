package bench

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer sleeps to within microseconds, and without spinning. time.Sleep will not do: an idle Go
// program waits in epoll, whose timeout counts whole milliseconds. A timerfd ends that wait on time.
type timer struct {
	fd   int
	file *os.File
	fire [8]byte
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	return &timer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}, nil
}

func (t *timer) sleep(d time.Duration) error {
	if d <= 0 { // zero would disarm it
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return fmt.Errorf("set a timer: %w", err)
	}
	_, err := t.file.Read(t.fire[:])
	return err
}

func (t *timer) close() { t.file.Close() }
