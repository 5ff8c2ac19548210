package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/textfile"
)

// maxFiles bounds the files that includes can draw in, and so ends a loop of them.
const maxFiles = 256

// The files of a directory of settings.
var mainFiles = []string{"rabbitmq.conf", "rabbitmq.config", "usagi.conf"}

const (
	dropInDir    = "conf.d"
	envFile      = "rabbitmq-env.conf"
	pluginsFile  = "enabled_plugins"
	advancedFile = "advanced.config"

	termsExtension = ".config"
)

// A layout is where the settings are: the directories whose usual files are read if they exist, and
// a file that was asked for in place of their main ones.
type layout struct {
	dirs []string
	main string
}

// layout takes a path that was given as the only source of settings. A directory, or a file with one of the usual
// names, also brings in the usual files beside it.
func (m Machine) layout(given string) (layout, error) {
	given = cmp.Or(given, m.Getenv("USAGI_CONFIG"))
	if given == "" {
		return layout{dirs: m.Dirs}, nil
	}
	switch info, err := os.Stat(given); {
	case err != nil:
		return layout{}, unreadable(err)
	case info.IsDir():
		return layout{dirs: []string{given}}, nil
	case slices.Contains(mainFiles, filepath.Base(given)):
		return layout{dirs: []string{filepath.Dir(given)}, main: given}, nil
	}
	return layout{main: given}, nil
}

// present lists those of the usual files that exist.
func (l layout) present(names ...string) (paths []string) {
	for _, dir := range l.dirs {
		for _, name := range names {
			paths = append(paths, ifPresent(filepath.Join(dir, name))...)
		}
	}
	return paths
}

// ifPresent returns the path unless it is known not to exist. If that cannot be checked, reading the file must fail,
// since it might restrict access.
func ifPresent(path string) []string {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return []string{path}
}

// readFiles gathers the entries of each directory in turn: its main file, then its conf.d.
func (d *draft) readFiles(l layout) error {
	asked, replaced := []string{l.main}, mainFiles
	if l.main == "" {
		asked, replaced = mainFilesNamed(d.env.get("CONFIG_FILE")), mainFiles[:2]
	}
	paths := slices.Clone(asked)
	for _, path := range l.present(append(slices.Clone(mainFiles), dropInDir)...) {
		switch name := filepath.Base(path); {
		case asked == nil || !slices.Contains(replaced, name):
			paths = append(paths, path)
		case !slices.ContainsFunc(asked, func(main string) bool { return sameFile(path, main) }):
			d.notice(entry{where: path, key: name}, "file is not read, since another was asked for in its place")
		}
	}
	if dropIns := d.env.get("CONFIG_FILES"); dropIns != "" {
		matches, err := globBeside("", dropIns)
		if err != nil {
			return fmt.Errorf("RABBITMQ_CONFIG_FILES: %w", err)
		}
		paths = append(paths, matches...)
	}
	return d.readAll(paths)
}

// mainFilesNamed takes a name with no extension for a file of keys, one of terms, or both.
func mainFilesNamed(name string) []string {
	keys, terms := withExtension(name, ".conf"), withExtension(name, termsExtension)
	switch {
	case name == "":
		return nil
	case keys == terms || !exists(terms):
		return []string{keys}
	}
	return append(ifPresent(keys), terms)
}

// withExtension completes a name, since RabbitMQ's variables may leave the extension out.
func withExtension(path, extension string) string {
	if info, err := os.Stat(path); path == "" || filepath.Ext(path) != "" || err == nil && !info.IsDir() {
		return path
	}
	return path + extension
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // nil is the same as nothing
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// wildcardsEscaped makes a path into the pattern that matches it alone.
var wildcardsEscaped = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

// globBeside finds what a file's pattern names. It keeps a plain name, so that a missing file is an error.
func globBeside(file, pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{beside(file, pattern)}, nil
	}
	return filepath.Glob(beside(wildcardsEscaped(file), pattern))
}

// FilesIn returns the path itself if it is a file or, for a directory, its files with an extension, sorted by name.
func FilesIn(path, extension string) (paths []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	listing, err := os.ReadDir(path)
	for _, file := range listing {
		if name := file.Name(); !file.IsDir() && name[0] != '.' && filepath.Ext(name) == extension {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	return paths, err
}

func (d *draft) readAll(paths []string) error {
	for _, path := range paths {
		files, err := FilesIn(path, ".conf")
		if err != nil {
			return unreadable(err)
		}
		for _, file := range files {
			if err := d.readFile(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read the settings: %w; let this user read them, or name others with --config", err)
	}
	return fmt.Errorf("cannot read the settings: %w", err)
}

func (d *draft) read(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", unreadable(err)
	}
	d.Files = append(d.Files, path)
	return text, nil
}

func (d *draft) readFile(path string) error {
	if len(d.Files) >= maxFiles {
		return fmt.Errorf("%s: more than %d files of settings have been read; does one include itself?", path, maxFiles)
	}
	if filepath.Ext(path) == termsExtension {
		d.termFiles = append(d.termFiles, path)
		return nil
	}
	text, err := d.read(path)
	if err != nil {
		return err
	}
	entries, err := parse(path, text)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.key != include {
			// One file may be meant to override another, but hardly itself.
			if old := d.entries[e.key]; old.file == path && old.value != e.value {
				d.notice(old.entry, "has no effect, since a later line sets it again")
			}
			d.entries[e.key] = numbered{e, path, d.count}
			d.count++
			continue
		}
		paths, err := globBeside(path, e.value)
		if err != nil {
			return e.errorf("%w", err)
		}
		if err := d.readAll(paths); errors.Is(err, fs.ErrNotExist) {
			return e.errorf("%w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// beside resolves a path relative to the file that names it.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}
