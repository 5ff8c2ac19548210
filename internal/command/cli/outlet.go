package cli

import (
	"context"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// longestPause bounds the wait between two looks into a pipe.
const longestPause = 10 * time.Millisecond

// An outlet is standard output, for what must not be acknowledged before it is safely out.
type outlet struct {
	to            io.Writer
	regular, pipe *os.File // if it is one
}

func newOutlet(to io.Writer) outlet {
	o := outlet{to: to}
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
func (o outlet) write(ctx context.Context, text []byte) error {
	if err := o.put(ctx, text); err != nil || o.pipe == nil {
		return err
	}
	for pause := time.Microsecond; unread(o.pipe); pause = min(2*pause, longestPause) {
		// A reader may take the text and leave between the two checks.
		if readerLeft(o.pipe, pause) && unread(o.pipe) {
			return syscall.EPIPE
		}
		// Even after an interrupt a live reader gets its moment, or it would see this message twice.
		if ctx.Err() != nil && pause == longestPause && unread(o.pipe) {
			return ctx.Err()
		}
	}
	return nil
}

// put leaves behind a write that is stuck when ctx ends: nothing can interrupt it.
func (o outlet) put(ctx context.Context, text []byte) error {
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

func (o outlet) sync() error {
	if o.regular == nil {
		return nil
	}
	return o.regular.Sync()
}

func (o outlet) abandoned() bool { return o.pipe != nil && readerLeft(o.pipe, 0) }
