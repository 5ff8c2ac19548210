package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/textfile"
)

// maxSubstitutions bounds the work for one value, and so ends a loop of keys.
const maxSubstitutions = 32

var substitution = regexp.MustCompile(`\$\(([^()]+)\)`)

// substitute replaces each $(NAME) in an entry's value with another key's value or else a variable
// of the environment, and each $(<FILE) with that file's text. What comes from a variable or a file
// is taken as it is. Errors do not include the name, which may be a piece of a password.
func (d *draft) substitute(e entry, budget *int) (value string, err error) {
	if e.term != "" { // which has no such syntax
		return e.value, nil
	}
	value = substitution.ReplaceAllStringFunc(e.value, func(match string) (text string) {
		if err != nil {
			return ""
		}
		name := match[2 : len(match)-1]
		other, isKey := d.entries[name]
		path, isFile := strings.CutPrefix(name, "<")
		*budget--
		switch {
		case *budget < 0:
			err = fmt.Errorf("it takes more than %d substitutions; does a $(…) lead back to this key?", maxSubstitutions)
		case isFile:
			text, err = textfile.Read(beside(e.where, trim(path)))
			if err != nil {
				err = fmt.Errorf("cannot read the file that $(<…) names: %w", withoutPath(err))
			}
			text = strings.TrimSpace(text)
		case isKey:
			text, err = d.substitute(other.entry, budget)
		default:
			text = d.env.lookup(name)
			if text == "" {
				err = errors.New("a $(…) names a variable that is not set, or is empty")
			}
		}
		return text
	})
	if err == nil && len(value) > maxValueSize {
		err = errTooLong
	}
	return value, err
}

func withoutPath(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}
