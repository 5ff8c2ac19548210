package cli

import (
	"context"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// maxPollInterval bounds the wait between two checks of a pipe.
const maxPollInterval = 10 * time.Millisecond

// An output is standard output, for messages that must not be acknowledged before they are safely written.
type output struct {
	to            io.Writer
	regular, pipe *os.File // if it is one
}

func newOutput(to io.Writer) output {
	o := output{to: to}
	if file, ok := to.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			o.regular = file
		} else if err == nil && info.Mode().Type() == fs.ModeNamedPipe {
			o.pipe = file
		}
	}
	return o
}

// write returns when a pipe's reader has taken the text. Otherwise `| head -1` would take one
// message, and lose all those that fitted in the pipe behind it.
func (o output) write(ctx context.Context, text []byte) error {
	if err := o.writeUntil(ctx, text); err != nil || o.pipe == nil {
		return err
	}
	for pause := time.Microsecond; unread(o.pipe); pause = min(2*pause, maxPollInterval) {
		// A reader may take the text and leave between the two checks.
		if readerLeft(o.pipe, pause) && unread(o.pipe) {
			return syscall.EPIPE
		}
		// Even after an interrupt a live reader gets its moment, or it would see this message twice.
		if ctx.Err() != nil && pause == maxPollInterval && unread(o.pipe) {
			return ctx.Err()
		}
	}
	return nil
}

// writeUntil abandons a write that is stuck when ctx ends, since nothing can interrupt it.
func (o output) writeUntil(ctx context.Context, text []byte) error {
	if o.regular != nil {
		_, err := o.to.Write(text)
		return err
	}
	done := make(chan error, 1)
	go func() {
		_, err := o.to.Write(text)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(ackEvery):
		return ctx.Err()
	}
}

func (o output) sync() error {
	if o.regular == nil {
		return nil
	}
	return o.regular.Sync()
}

func (o output) abandoned() bool { return o.pipe != nil && readerLeft(o.pipe, 0) }
