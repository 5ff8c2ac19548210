package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

var (
	flagForm = regexp.MustCompile(`^(--?|\+)[A-Za-z]`)
	// In a list of variables, compose keeps the quotes around a value.
	quotedArguments = regexp.MustCompile(`(?s)^(?:"([+-].*)"|'([+-].*)')$`)
)

// arguments is what is left to read of Erlang's.
type arguments string

func (a *arguments) word() string {
	text := strings.TrimSpace(string(*a))
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		end = len(text)
	}
	*a = arguments(text[end:])
	return text[:end]
}

// hasOperand reports whether a word follows that is not a flag.
func (a *arguments) hasOperand() bool {
	*a = arguments(strings.TrimSpace(string(*a)))
	return *a != "" && !flagForm.MatchString(string(*a))
}

// value reads a term. Unlike Erlang it allows spaces inside one, and takes a word that is no term, such as a path, as text.
func (a *arguments) value() (erlterm.Term, error) {
	t, rest, wrong := erlterm.Cut(string(*a))
	switch {
	case wrong == nil && strings.IndexFunc(rest+" ", unicode.IsSpace) == 0:
		*a = arguments(rest)
		return t, nil
	case !strings.ContainsAny(string(*a)[:1], `[{<"'#\`) && strings.IndexAny(string(*a), typographicQuotes) != 0:
		return erlterm.Term{Kind: erlterm.String, Text: a.word()}, nil
	case wrong != nil:
		return t, errors.New(wrong.Cause)
	}
	return t, errors.New("there is more after the end of the value")
}

// readArguments returns the settings of the form -application setting value. Most other flags tune the Erlang VM.
func (d *draft) readArguments(variable entry) (settings []erlangSetting) {
	where := variable.where + ": " + variable.key
	args := arguments(quotedArguments.ReplaceAllString(strings.TrimSpace(variable.value), "$1$2"))
	var ignored []string // flags only, since an operand may be a secret
	for flag := args.word(); flag != ""; flag = args.word() {
		switch {
		case flag == "-setcookie":
			d.cluster.erlangCookie = entry{where: where, key: flag, value: strings.Trim(args.word(), `'"`)}
		case flag == "-config" || flag == "-args_file":
			d.fail(entry{where: where, key: flag}.errorf("usagi does not read that file, which may restrict access: move its settings to advanced.config"))
		case flag == "-kernel" || strings.HasPrefix(flag, "-rabbit"):
			found, err := d.readSettings(&args, flag[1:], where)
			if err != nil {
				d.fail(err)
				return nil
			}
			settings = append(settings, found...)
		case flagForm.MatchString(flag):
			ignored = append(ignored, flag)
		}
	}
	if len(ignored) > 0 {
		d.notice(entry{where: where, key: strings.Join(ignored, " ")}, noEffect+", which runs no Erlang")
	}
	return settings
}

// readSettings reads the names and values that follow an application's flag.
func (d *draft) readSettings(args *arguments, application, where string) (settings []erlangSetting, err error) {
	for args.hasOperand() {
		s := erlangSetting{application: application, name: strings.Trim(args.word(), "'"), locate: func(int) string { return where }}
		if !args.hasOperand() {
			// The word may be the end of a password.
			d.notice(entry{where: where, key: "-" + application}, "has a name with no value, which has no effect: write -application setting value")
			break
		}
		s.value, err = args.value()
		if err != nil {
			return nil, s.entry().errorf("%w", err)
		}
		settings = append(settings, s)
	}
	return settings, nil
}
