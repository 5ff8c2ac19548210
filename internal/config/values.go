package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A reader turns a value into a T. Its error may quote the value, so a secret has its own.
type reader[T any] func(string) (T, error)

// A setter applies an entry to a draft.
type setter func(*draft, entry) error

// into returns a setter that parses the value into the field of the draft that at selects.
func into[T any](read reader[T], at func(*draft) *T) setter {
	return func(d *draft, e entry) (err error) {
		*at(d), err = read(e.value)
		return err
	}
}

// onNone is the setter of a key whose one value, none, empties a list.
func onNone(empty func(*draft)) setter {
	return func(d *draft, e entry) error {
		empty(d)
		_, err := none(e.value)
		return err
	}
}

// convert applies a function to the result of a reader.
func convert[T, U any](read reader[T], f func(T) U) reader[U] {
	return func(s string) (U, error) {
		v, err := read(s)
		return f(v), err
	}
}

// optional is for a field whose zero is not the default.
func optional[T any](read reader[T]) reader[*T] {
	return convert(read, func(v T) *T { return &v })
}

func isNot(value, wanted string) error { return fmt.Errorf("%.64q is not %s", value, wanted) }

func text(s string) (string, error) {
	if s == "" {
		return "", errors.New("the value is empty: give one, or remove the line")
	}
	return s, nil
}

// readable accepts the path of a file or directory that can be opened.
func readable(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot open %.200q: %w", path, withoutPath(err))
	}
	return path, file.Close()
}

func pattern(s string) (string, error) {
	if _, err := regexp2.Compile(s, regexp2.RE2); err != nil {
		return "", isNot(s, "a regular expression, such as .* for everything")
	}
	return s, nil
}

var errEncrypted = errors.New("usagi cannot decrypt a value: give it as it is, or in rabbitmq.conf as $(VARIABLE) or $(<FILE)")

func secret(s string) (string, error) {
	if strings.HasPrefix(s, "encrypted:") {
		return "", errEncrypted
	}
	return text(s)
}

func oneOf(words ...string) reader[string] {
	return func(s string) (string, error) {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, s) }); i >= 0 {
			return words[i], nil
		}
		return "", isNot(s, english.WordSeries(words, "or"))
	}
}

// either is true for the first of two words.
func either(yes, no string) reader[bool] {
	return convert(oneOf(yes, no), func(word string) bool { return word == yes })
}

var boolean = either("true", "false")

func integer(least, most int) reader[int] {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		switch {
		case err == nil && least <= n && n <= most:
			return n, nil
		case most == math.MaxInt32 && n < most:
			return 0, isNot(s, fmt.Sprintf("a whole number of at least %d", least))
		}
		return 0, isNot(s, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
}

// limit is zero for infinity.
func limit(s string) (int, error) {
	if s == "infinity" {
		return 0, nil
	}
	n, err := integer(1, math.MaxInt32)(s)
	if err != nil {
		err = fmt.Errorf("%w, or infinity", err)
	}
	return n, err
}

// forever is the longest time, which is also the longest that a queue's arguments can set.
const forever = 10 * 365 * 24 * time.Hour

func milliseconds(s string) (time.Duration, error) {
	if s == "infinity" {
		return forever, nil
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < 1 {
		return 0, isNot(s, "a whole number of milliseconds, of at least 1")
	}
	return time.Duration(min(n, forever.Milliseconds())) * time.Millisecond, nil
}

func fraction(most float64) reader[*Amount] {
	return func(s string) (*Amount, error) {
		f, err := strconv.ParseFloat(s, 64)
		if err == nil && f >= 0 && f <= most {
			return &Amount{Relative: f}, nil
		}
		return nil, isNot(s, fmt.Sprintf("a number from 0 to %v, such as 0.5", most))
	}
}

// sizeForm has no commas, nor a fraction of a byte: both may be separators of thousands.
var sizeForm = regexp.MustCompile(`^(\d+|\d+(\.\d+)?\pZ?[a-zA-Z]+)$`)

// ParseSize reads 2GB as 2×10⁹ bytes, and 2GiB as 2×2³⁰. Commands use it too, so that they agree with the file.
func ParseSize(s string) (int64, error) {
	n, err := humanize.ParseBytes(s)
	if err != nil || !sizeForm.MatchString(s) || n > math.MaxInt64/2 {
		return 0, isNot(s, "a size, such as 50000000, 50MB or 2GiB")
	}
	return int64(n), nil
}

// SizeLimit reads a size that is a limit. It refuses 0, which may be meant as no limit.
func SizeLimit(s string) (bytes int64, ok bool) {
	bytes, err := ParseSize(s)
	return bytes, err == nil && bytes > 0
}

var absolute = convert(ParseSize, func(n int64) *Amount { return &Amount{Bytes: n} })

var decimalUnit = regexp.MustCompile(`(?i)([kmg])b$`)

// bounded sets a size of which usagi may allow less than RabbitMQ does. Zero asks for the most. Such
// a size counts 1KB as 1,024 bytes, as frame_max does in RabbitMQ.
func bounded(least, most int64, at func(*draft) *int) setter {
	return func(d *draft, e entry) error {
		n, err := ParseSize(decimalUnit.ReplaceAllString(e.value, "${1}iB"))
		switch {
		case err != nil || n != 0 && n < least:
			return isNot(e.value, fmt.Sprintf("a size of at least %d bytes", least))
		case n == 0 || n > most:
			n = most
			d.notice(e, fmt.Sprintf("is held to %d bytes, the most that usagi allows", most))
		}
		*at(d) = int(n)
		return nil
	}
}

// unenforceable is the setter of a restriction that usagi cannot enforce. It refuses any value except those that lift
// it.
func unenforceable(advice string, harmless ...string) setter {
	return func(_ *draft, e entry) error {
		if slices.Contains(harmless, e.value) {
			return nil
		}
		return errUnenforceable(advice)
	}
}

func errUnenforceable(advice string) error {
	return errors.New("this restricts access in a way that usagi cannot enforce: " + advice)
}
