package config

import (
	"cmp"
	"log/slog"
	"math"
	"path/filepath"
)

type logDraft struct {
	console                                         *bool
	file                                            entry
	dir                                             string
	level, consoleLevel, fileLevel, connectionLevel *slog.Level
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "notice": slog.LevelInfo + 1, "warning": slog.LevelWarn,
	"error": slog.LevelError, "critical": slog.LevelError, "alert": slog.LevelError, "emergency": slog.LevelError, None: Silent,
}

// LogLevel returns the level that RabbitMQ calls by a name.
func LogLevel(name string) (_ slog.Level, known bool) {
	level, known := levels[name]
	return level, known
}

var (
	level = optional(convert(oneOf("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency", None),
		func(name string) slog.Level { return levels[name] }))
	isJSON = either("json", "plaintext")
)

var logKeys = []key{
	{name: "log.console", usual: "`true` if there is no file", about: "log to the console",
		term: "rabbit.log.console.enabled",
		set:  into(optional(boolean), func(d *draft) **bool { return &d.log.console })},
	{name: "log.console.stdio", usual: "`stderr`", about: "or `stdout`",
		set: into(either("stdout", "stderr"), func(d *draft) *bool { return &d.Log.Stdout })},
	{name: "log.console.formatter", usual: "`plaintext`", about: "or `json`, an object a line",
		fromTerm: single(formatterTerm),
		set:      into(isJSON, func(d *draft) *bool { return &d.Log.Console.JSON })},
	{name: "log.console.level", usual: "`log.default.level`", about: "the least that is logged there",
		set: into(level, func(d *draft) **slog.Level { return &d.log.consoleLevel })},
	{name: "log.default.level", usual: "`info`", about: "or `debug`, `warning`, `error`, `none`",
		term: "rabbit.log.categories.default.level rabbit.log_levels.default",
		set:  into(level, func(d *draft) **slog.Level { return &d.log.level })},
	{name: "log.connection.level", about: "`warning` leaves out connections that open and close in good order",
		term: "rabbit.log.categories.connection.level rabbit.log_levels.connection",
		set:  into(level, func(d *draft) **slog.Level { return &d.log.connectionLevel })},
	{name: "log.dir", about: "log to a file in this directory",
		term: "rabbit.log_root",
		set:  into(text, func(d *draft) *string { return &d.log.dir })},
	{name: "log.file", usual: "`usagi.log`", about: "its name there, or a whole path, or `false`; SIGHUP reopens it",
		term: "rabbit.log.file.file",
		set: func(d *draft, e entry) error {
			d.log.file = e
			return nil
		}},
	{name: "log.file.formatter", usual: "`plaintext`", about: "or `json`",
		fromTerm: single(formatterTerm),
		set:      into(isJSON, func(d *draft) *bool { return &d.Log.File.JSON })},
	{name: "log.file.level", usual: "`log.default.level`", about: "the least that is logged there",
		set: into(level, func(d *draft) **slog.Level { return &d.log.fileLevel })},
	{name: "log.file.rotation.size", about: "the size, rounded up to whole MiB, at which a new file is begun",
		term: "rabbit.log.file.size",
		set:  into(ParseSize, func(d *draft) *int64 { return &d.Log.RotateAt })},
	{name: "log.file.rotation.count", usual: "all", about: "how many old files are kept",
		term: "rabbit.log.file.count",
		set:  into(convert(integer(0, math.MaxInt32), func(n int) int { return max(n, 1) }), func(d *draft) *int { return &d.Log.Keep })},
}

// finishLog keeps the log on the console wherever RabbitMQ would have used a directory of its own.
func (d *draft) finishLog() {
	l, usual := &d.log, new(slog.LevelInfo)
	d.Log.Console.Level, d.Log.File.Level = *cmp.Or(l.consoleLevel, l.level, usual), *cmp.Or(l.fileLevel, l.level, usual)
	d.Log.Connections = *cmp.Or(l.connectionLevel, new(slog.LevelDebug))
	switch name := l.file.value; {
	case name == "false":
	case filepath.IsAbs(name):
		d.Log.Path = name
	case l.dir != "":
		d.Log.Path = filepath.Join(l.dir, cmp.Or(name, "usagi.log"))
	case name != "":
		d.notice(l.file, "has no effect without log.dir or a whole path, so the log goes to the console")
		return
	case l.console != nil && !*l.console:
		d.notice(d.entries["log.console"].entry, "has no effect without log.dir or log.file, since the log would go nowhere")
		return
	}
	if !*cmp.Or(l.console, new(d.Log.Path == "")) {
		d.Log.Console.Level = Silent
	}
}
