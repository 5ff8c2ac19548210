package console

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A form asks for something, or only for a confirmation.
//
// Every post gets a redirect, to the next page or back to the form, so that neither Reload nor Back sends it again. What was
// typed waits meanwhile in a submission.
type form struct {
	title string
	salt  string // of its digest, which covers passwords
	// Intro says what sending it will do.
	Intro  string
	Inputs []*input
	Button string
	Cancel string
	// preview, if set, is a dry run of submit, which must then be confirmed (preview.go). It may return nil for a change that
	// needs no confirmation.
	preview func() (*preview, error)
	// headline, if set, heads the preview of a request that makes one change and costs no message.
	headline func(apitypes.Change) string
	// previewFirst shows the preview without being asked, if no input is missing.
	previewFirst bool
	// submit makes the change, and returns the page to go on to and the notice to show there.
	submit func() (next, notice string, err error)
}

// formPage is what the template shows of a form.
type formPage struct {
	*form
	Action, Nonce    string
	Refusal, Warning string
	Preview          *preview
	// Shown encodes the Preview, so that a confirmation can be checked against what the user saw.
	Shown string
	// Asked says that the user has asked for the Preview, which therefore takes the focus.
	Asked bool
}

// Uploads says that the form has a file among its inputs.
func (f *form) Uploads() bool {
	return slices.ContainsFunc(f.Inputs, func(in *input) bool { return in.Kind == fileInput })
}

// showForm shows a form or, if it has been posted, acts on it.
func (v *visit) showForm(f form) *view {
	if v.err != nil {
		return nil
	}
	f.salt = v.session.id
	earlier := v.console.submissions.find(v.session, v.query.Get(sentName))
	if v.posted() {
		return v.redirect(v.receive(&f, earlier))
	}
	page := &formPage{form: &f, Action: v.here(), Nonce: rand.Text()}
	shown := &view{template: "form", Title: f.title, Body: page}
	var err error
	switch {
	case v.draft != nil:
		f.fill(v.draft)
		page.Refusal, shown.status = "This form was from an earlier login, so nothing was changed. Check it, and send it again.", http.StatusForbidden
	case earlier.next != "":
		return &view{template: "done", Title: f.title, Body: link{Label: earlier.notice, Address: earlier.next}}
	case earlier.values != nil:
		f.fill(earlier.values)
		page.Warning, err = earlier.warning, earlier.refusal
	case v.query.Has(sentName):
		page.Warning = "What was typed here is no longer kept. Fill it in again."
	default:
		f.suggest(v.query)
	}
	page.Asked = earlier.values != nil && earlier.refusal == nil
	for _, in := range f.Inputs {
		in.Retained = page.Asked && in.isWriteOnly() && in.Value != ""
	}
	if page.Asked || (f.previewFirst || f.Inputs == nil) && f.checkComplete() == nil {
		err = cmp.Or(err, page.addPreview())
	}
	if err != nil {
		page.Refusal, shown.status = err.Error(), statusOf(err)
	}
	return shown
}

// receive acts on a posted form, and returns the address to go on to.
func (v *visit) receive(f *form, earlier outcome) string {
	sent, typed := v.submission, v.r.PostForm
	for _, in := range f.Inputs {
		if in.isWriteOnly() && typed.Get(in.Name) == "" && earlier.refusal == nil {
			typed.Set(in.Name, earlier.values.Get(in.Name))
		}
	}
	f.fill(typed)
	result := outcome{values: typed, refusal: f.checkComplete()}
	var confirmed bool
	var remark string
	if result.refusal == nil {
		confirmed, remark, result.refusal = f.checkConfirmed(typed)
	}
	if !confirmed {
		result.warning = remark
	} else {
		next, notice, err := f.submit()
		if err == nil {
			notice += remark
			if v.query.Has(fromDoctorName) { // which says whether that has helped, and what is next
				next = address("doctor", "vhost", v.query.Get(fromDoctorName))
			}
			v.console.submissions.finish(outcome{next: next, notice: notice}, sent, v.query.Get(sentName))
			v.session.notice.Store(&notice)
			return next
		}
		result.refusal = err
	}
	v.console.submissions.keep(sent, result)
	return v.here(sentName, sent.id)
}

func (f *form) fill(typed url.Values) {
	for _, in := range f.Inputs {
		in.take(typed.Get(in.Name))
	}
}

// suggest lets a link fill in a form.
func (f *form) suggest(query url.Values) {
	for _, in := range f.Inputs {
		if query.Has(in.Name) && !in.isWriteOnly() {
			in.Value = query.Get(in.Name)
		}
	}
}

func (f *form) checkComplete() error {
	for _, in := range f.Inputs {
		if in.Required && (in.Value == "" || in.Kind == exactInput && strings.TrimSpace(in.Value) == "") {
			return invalid("%s is missing.", in.Label)
		}
	}
	return nil
}

// checkNew keeps a form that adds something, and so has no name in its address, from replacing an existing one.
func (v *visit) checkNew(noun, target string) error {
	if v.name() == "" && v.call(http.MethodGet, target, nil, nil) == nil {
		return invalid("That name is taken by another %s.", noun)
	}
	return nil
}
