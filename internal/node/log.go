package node

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/usagi-mq/usagi/internal/config"
)

// Log is a node's log, on the console, in a file, or both.
type Log struct {
	*slog.Logger
	file *lumberjack.Logger
}

// OpenLog fails if the file cannot be written.
func OpenLog(settings config.Log, stdout, stderr io.Writer) (*Log, error) {
	console := stderr
	if settings.Stdout {
		console = stdout
	}
	l, handler := &Log{}, handlerFor(settings.Console, console)
	if settings.Path != "" {
		mebibytes := math.MaxInt32
		if settings.RotateAt > 0 {
			mebibytes = int(min((settings.RotateAt-1)>>20+1, math.MaxInt32))
		}
		l.file = &lumberjack.Logger{Filename: settings.Path, MaxSize: mebibytes, MaxBackups: settings.Keep}
		if _, err := l.file.Write(nil); err != nil {
			return nil, fmt.Errorf("cannot write the log %s: %w", settings.Path, err)
		}
		handler = slog.NewMultiHandler(handler, handlerFor(settings.File, l.file))
	}
	l.Logger = slog.New(handler)
	return l, nil
}

func handlerFor(sink config.Sink, out io.Writer) slog.Handler {
	if sink.JSON {
		return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: sink.Level})
	}
	return slog.NewTextHandler(out, &slog.HandlerOptions{Level: sink.Level})
}

// Release closes the file, which the next line opens again by its name.
func (l *Log) Release() {
	if l.file != nil {
		l.file.Close()
	}
}

// atLeast drops what is below a level.
type atLeast struct {
	slog.Handler
	level slog.Level
}

func (h atLeast) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= h.level && h.Handler.Enabled(ctx, level)
}

func (h atLeast) WithAttrs(attrs []slog.Attr) slog.Handler {
	return atLeast{h.Handler.WithAttrs(attrs), h.level}
}

func (h atLeast) WithGroup(name string) slog.Handler {
	return atLeast{h.Handler.WithGroup(name), h.level}
}
