package node

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
)

func TestEachPlaceOfTheLogHasItsOwnForm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "usagi.log")
	var stdout, stderr bytes.Buffer
	log, err := OpenLog(config.Log{Stdout: true, Console: config.Sink{Level: slog.LevelWarn}, File: config.Sink{JSON: true}, Path: path}, &stdout, &stderr)
	must(t, err)
	defer log.Release()
	log.Info("first", "user", "a\n\x1b")
	must(t, os.Rename(path, path+".1"))
	log.Release()
	log.Warn("second", "user", "a\n\x1b")

	for file, want := range map[string]string{path + ".1": "first", path: "second"} {
		text, err := os.ReadFile(file)
		must(t, err)
		var line struct{ Msg, User string }
		must(t, json.Unmarshal(text, &line))
		if line.Msg != want || line.User != "a\n\x1b" {
			t.Errorf("%s has %s", file, text)
		}
	}
	if _, line, _ := strings.Cut(stdout.String(), " "); line != `level=WARN msg=second user="a\n\x1b"`+"\n" || stderr.Len() > 0 {
		t.Errorf("the console has %q and %q", &stdout, &stderr)
	}
	_, err = OpenLog(config.Log{Path: filepath.Dir(path)}, &stdout, &stderr)
	fails(t, err, "cannot write the log")
}

func TestTheLogIsRotated(t *testing.T) {
	dir := t.TempDir()
	log, err := OpenLog(config.Log{Console: config.Sink{Level: config.Silent}, Path: filepath.Join(dir, "usagi.log"), RotateAt: 1}, nil, nil)
	must(t, err)
	defer log.Release()
	for range 3 {
		log.Info(strings.Repeat("x", 400<<10))
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("there are %v", files)
	}
}
