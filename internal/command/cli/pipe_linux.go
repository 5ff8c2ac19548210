package cli

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// unread says whether a pipe holds anything.
func unread(pipe *os.File) bool {
	bytes, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return err == nil && bytes > 0
}

// readerLeft waits up to the timeout for a pipe to lose its last reader, and says whether it has.
func readerLeft(pipe *os.File, timeout time.Duration) bool {
	watched := []unix.PollFd{{Fd: int32(pipe.Fd())}}
	_, err := unix.Ppoll(watched, new(unix.NsecToTimespec(timeout.Nanoseconds())), nil)
	return err == nil && watched[0].Revents&unix.POLLERR != 0
}
