package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/printable"
)

// A form asks for something, or only for a confirmation.
type form struct {
	title string
	// Intro says what sending it will do.
	Intro   string
	Inputs  []*input
	Button  string
	Danger  bool
	Action  string // the page's own address, if empty
	Cancel  string
	Refusal string
	// submit gives the page to go on to, and what to say there.
	submit func() (next, notice string, err error)
}

// The kinds of input.
const (
	nameInput     = "name" // loses the spaces around it
	exactInput    = "exact"
	passwordInput = "password"
	areaInput     = "area"
	choiceInput   = "choice"
	checkInput    = "check"
)

// An input has its first value until the form is sent, and then what was typed.
type input struct {
	Kind, Name, Label string
	Value             string
	Help, Example     string
	Required          bool
	// Options are those of a choice, and suggestions for a name.
	Options []string
}

func (in *input) checked() bool { return in.Value != "" }

// count reads a whole number above zero.
func (in *input) count() (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(in.Value))
	if err != nil || n < 1 {
		return 0, invalid("%s must be a whole number above 0, in digits only.", quote(in.Label))
	}
	return n, nil
}

func (in *input) take(typed string) {
	switch in.Kind {
	case areaInput:
		in.Value = strings.ReplaceAll(typed, "\r\n", "\n") // a browser sends every line break so
	case nameInput, choiceInput, exactInput:
		known := append([]string{in.Value}, in.Options...)
		if in.Value = original(typed, known...); in.Kind == nameInput && !slices.Contains(known, in.Value) {
			in.Value = strings.TrimSpace(typed)
		}
	default:
		in.Value = typed
	}
}

// original undoes the escapes with which a field showed a name.
func original(typed string, shown ...string) string {
	for _, name := range shown {
		if printable.Line(name) == typed {
			return name
		}
	}
	return typed
}

func checkbox(name, label, help string, checked bool) *input {
	return &input{Kind: checkInput, Name: name, Label: label, Help: help, Value: when(checked, "on")}
}

func choice(name, label, chosen string, options ...string) *input {
	if chosen != "" && !slices.Contains(options, chosen) {
		options = append([]string{chosen}, options...)
	}
	return &input{Kind: choiceInput, Name: name, Label: label, Value: chosen, Options: options}
}

func nameBox(name, label, value string, suggestions ...string) *input {
	return &input{Kind: nameInput, Name: name, Label: label, Value: value, Required: true, Options: suggestions}
}

func patternBox(name, label, value, help string) *input {
	return &input{Kind: exactInput, Name: name, Label: label, Value: value, Help: help}
}

func (v *visit) vhostChoice() *input { return choice("vhost", "Vhost", v.vhost(), v.vhosts...) }

// offer shows a form or, if it has been sent, acts on it. One that is refused keeps what was typed.
func (v *visit) offer(f form) *view {
	f.Action = cmp.Or(f.Action, v.here())
	shown := &view{template: "form", Title: f.title, Body: &f}
	if v.draft != nil {
		for _, in := range f.Inputs {
			in.take(v.draft.Get(in.Name))
		}
		f.Refusal, shown.status = "This form was from an earlier login, so nothing was changed. Check it, and send it again.", http.StatusForbidden
	}
	if !v.posted() || v.err != nil {
		return shown
	}
	var err error
	for _, in := range f.Inputs {
		if in.take(v.r.PostForm.Get(in.Name)); in.Required && in.Value == "" {
			err = cmp.Or(err, invalid("%s is missing.", in.Label))
		}
	}
	if err == nil {
		var next, notice string
		if next, notice, err = f.submit(); err == nil {
			v.session.notice.Store(&notice)
			return v.redirect(next)
		}
	}
	f.Refusal, shown.status = err.Error(), statusOf(err)
	return shown
}

// A removal is a DELETE that asks first.
type removal struct {
	verb, what  string // "Delete", and "queue “jobs”"
	consequence string
	target      string // in the API
	back, next  string
	done        string
}

func (r removal) form(v *visit) form {
	return form{
		title: r.verb + " " + r.what + "?", Intro: r.consequence, Button: r.verb, Danger: true, Cancel: r.back,
		submit: func() (string, string, error) {
			return cmp.Or(r.next, r.back), r.done + " " + r.what + ".", v.change(http.MethodDelete, r.target, nil)
		},
	}
}

func (v *visit) confirm(r removal) *view { return v.offer(r.form(v)) }

// checkNew keeps a form that adds something, and so has no name in its address, from replacing one.
func (v *visit) checkNew(noun, target string) error {
	if v.name() == "" && v.call(http.MethodGet, target, nil, nil) == nil {
		return invalid("That name is taken by another %s.", noun)
	}
	return nil
}
