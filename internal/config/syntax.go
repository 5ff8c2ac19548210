package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxKeySize   = 256
	maxValueSize = 16 << 10

	typographicQuotes = "‘’“”„«"

	include = "include" // stands as the key of a line that names other files
)

// An entry is one line of a file, one variable, or one value of an Erlang term.
type entry struct {
	where      string // file:line
	key, value string
	term       string // the path of the term that stands for the key, if it was given as one
	// ambiguity is how the line might be read otherwise. That matters for a secret, since a wrong guess at one shows
	// only when somebody cannot log in, or somebody else can.
	ambiguity error
}

// name is what the operator has written.
func (e entry) name() string { return cmp.Or(e.term, e.key) }

func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", e.where, e.name(), fmt.Errorf(format, args...))
}

var (
	// A dot divides a key, unless a backslash comes before it.
	keyForm     = regexp.MustCompile(`^(?:[\w@-]|\\\.)+(?:\.(?:[\w@-]|\\\.)+)*$`)
	includeForm = regexp.MustCompile(`^include\s+([^=\s].*)$`)

	errTooLong     = errors.New("the value is longer than 16 KiB")
	errTypographic = errors.New("the value begins with a typographic quote: use ' or no quotes")
	errHash        = errors.New("a # begins a comment, which would cut this value short: " +
		"put the value in single quotes, or a space before the comment")
	errDoubleQuotes = errors.New(`RabbitMQ takes double quotes as part of the value: write 'text' to leave them out, or '"text"' to keep them`)
)

// isBlank covers the no-break and zero-width spaces that come with text pasted from a page.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func trim(s string) string { return strings.TrimFunc(s, isBlank) }

// parse reads rabbitmq.conf's syntax. Its errors quote no line, since any may hold a secret.
func parse(path, text string) (entries []entry, err error) {
	for i, line := range strings.Split(text, "\n") {
		line = trim(line)
		if line == "" || line[0] == '#' {
			continue
		}
		e := entry{where: fmt.Sprintf("%s:%d", path, i+1)}
		var rest string
		if named := includeForm.FindStringSubmatch(line); named != nil {
			e.key, rest = include, named[1]
		} else {
			e.key, rest, err = cutKey(line)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.where, err)
			}
		}
		if err := e.readValue(trim(rest)); err != nil {
			return nil, e.errorf("%w", err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func cutKey(line string) (key, rest string, err error) {
	key, rest, found := strings.Cut(line, "=")
	key = trim(key)
	switch odd := strings.IndexFunc(key, func(r rune) bool { return r >= utf8.RuneSelf }); {
	case line[0] == ';' || strings.HasPrefix(line, "//"):
		err = errors.New("a comment begins with #")
	case strings.ContainsAny(line[:1], "[{%"):
		err = errors.New("this looks like Erlang terms or a section; write lines of the form key = value, or end the name of a file of terms in .config")
	case !found:
		err = errors.New("the line has no =; write key = value, or begin a comment with #")
	case odd >= 0:
		r, _ := utf8.DecodeRuneInString(key[odd:])
		err = fmt.Errorf("the key holds the character %U: type it again, in ASCII", r)
	case len(key) > maxKeySize || !keyForm.MatchString(key):
		err = errors.New("what comes before the = is not a key, which is letters, digits, _ and - with dots between")
	}
	return key, rest, err
}

func (e *entry) readValue(text string) error {
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case first == '\'' || first == '"':
		value, after, closed := strings.Cut(text[1:], text[:1])
		if !closed {
			return fmt.Errorf("the value lacks its closing %c", first)
		}
		after = trim(after)
		if after != "" && after[0] != '#' {
			return fmt.Errorf("there is more after the closing %c; a value cannot hold the quote that encloses it", first)
		}
		e.value = value
		if first == '"' {
			e.ambiguity = errDoubleQuotes
		}
	case strings.ContainsRune(typographicQuotes, first):
		return errTypographic
	default:
		value, _, commented := strings.Cut(text, "#")
		e.value = trim(value)
		if e.value == "" {
			return errors.New("there is no value: give one, in single quotes if it begins with #, or remove the line")
		}
		if commented && e.value == value {
			e.ambiguity = errHash
		}
	}
	if !utf8.ValidString(e.value) {
		return errors.New("the value is not UTF-8: save the file as UTF-8")
	}
	return nil
}
