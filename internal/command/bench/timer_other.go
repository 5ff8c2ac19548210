//go:build !linux

package bench

import "time"

// A timer here is the runtime's, which kqueue wakes with a timeout in nanoseconds.
type timer struct{}

func newTimer() (*timer, error) { return &timer{}, nil }

func (*timer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*timer) close() {}
