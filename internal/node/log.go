package node

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/usagi-mq/usagi/internal/config"
)

// Log is a node's log, on the console, in a file, or both.
type Log struct {
	*slog.Logger
	file   *lumberjack.Logger
	levels []*slog.LevelVar // of the places that it goes to
}

// OpenLog fails if the file cannot be written.
func OpenLog(settings config.Log, stdout, stderr io.Writer) (*Log, error) {
	console := stderr
	if settings.Stdout {
		console = stdout
	}
	l := &Log{}
	handler := l.handlerFor(settings.Console, console)
	if settings.Path != "" {
		out, err := l.open(settings)
		if err != nil {
			return nil, fmt.Errorf("cannot write the log: %w", err)
		}
		if settings.Console.Level == config.Silent {
			l.levels = nil // a console that is off stays off
		}
		handler = slog.NewMultiHandler(handler, l.handlerFor(settings.File, out))
	}
	l.Logger = slog.New(handler)
	return l, nil
}

// open gives lumberjack only a plain file that can be written, since it moves aside whatever else
// is at its path, be that a directory or /dev/stdout.
func (l *Log) open(settings config.Log) (io.Writer, error) {
	if err := os.MkdirAll(filepath.Dir(settings.Path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(settings.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return file, err
	}
	defer file.Close()
	l.file = &lumberjack.Logger{MaxSize: math.MaxInt32, MaxBackups: settings.Keep}
	if settings.RotateAt > 0 {
		l.file.MaxSize = int(min((settings.RotateAt-1)>>20+1, math.MaxInt32)) // in MiB
	}
	l.file.Filename, err = filepath.EvalSymlinks(settings.Path)
	return l.file, err
}

func (l *Log) handlerFor(sink config.Sink, out io.Writer) slog.Handler {
	level := new(slog.LevelVar)
	level.Set(sink.Level)
	l.levels = append(l.levels, level)
	if sink.JSON {
		return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
	}
	return slog.NewTextHandler(out, &slog.HandlerOptions{Level: level})
}

// SetLevel changes the least that is logged, wherever the log goes.
func (l *Log) SetLevel(least slog.Level) {
	for _, level := range l.levels {
		level.Set(least)
	}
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
