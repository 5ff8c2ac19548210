package console

import (
	"cmp"
	"net/url"
	"strconv"
)

// Whatever can discard messages or widen access is previewed, and then confirmed. A confirmation carries a description
// of the preview that was on the page. It holds only if the inputs are still those, and a second preview finds no other
// effects and no greater loss. Otherwise nothing is changed, and the new preview is shown.

// The fields and the button that a preview adds to its form.
const (
	shownName      = "shown"
	regardlessName = "regardless"
	againName      = "again"
)

const changedMeanwhile = "Nothing was changed, since this would now do more than you were shown, or something else. Check it again."

// A preview is what a dry run has found.
type preview struct {
	// Figure is the gist, and Lines are the sentences after it.
	Figure  string
	Lines   []string
	Shares  []cell
	Changes *table
	// Button confirms it, and is empty if there is nothing to do.
	Button string
	Danger bool

	// effects describe all that it does, but for the number of messages that it discards.
	effects  string
	discards int
	// dryRun, if set, names one that the API remembers, and keeps to by itself.
	dryRun string
}

func (page *formPage) addPreview() (err error) {
	if page.preview == nil {
		return nil
	}
	page.Preview, err = page.preview()
	if err != nil || page.Preview == nil {
		page.Preview = nil
		return err
	}
	p := page.Preview
	page.Shown = url.Values{
		"inputs": {page.digest()}, "effects": {digest(p.effects)}, "discards": {strconv.Itoa(p.discards)}, "dry-run": {p.dryRun},
	}.Encode()
	return nil
}

// digest changes with any of the form's inputs.
func (f *form) digest() string {
	values := []string{f.salt}
	for _, in := range f.Inputs {
		values = append(values, cmp.Or(when(in.Kind == checkInput, strconv.FormatBool(in.checked())), in.Value))
	}
	return digest(values...)
}

// checkConfirmed says whether a form that was sent may be acted on. If not, it is to be shown with its preview.
func (f *form) checkConfirmed(typed url.Values) (confirmed bool, warning string, _ error) {
	if f.preview == nil {
		return true, "", nil
	}
	shown := shownIn(typed)
	confirms := shown.Get("inputs") == f.digest() && !typed.Has(againName)
	if confirms && shown.Get("dry-run") != "" {
		return true, "", nil
	}
	now, err := f.preview()
	if err != nil || now == nil || !confirms {
		return err == nil && now == nil && !typed.Has(againName), "", err
	}
	discards, _ := strconv.Atoi(shown.Get("discards"))
	if typed.Has(regardlessName) || shown.Get("effects") == digest(now.effects) && now.discards <= discards {
		return true, "", nil
	}
	return false, changedMeanwhile, nil
}

func shownIn(typed url.Values) url.Values {
	shown, _ := url.ParseQuery(typed.Get(shownName))
	return shown
}

// confirmedDryRun is the dryRun of the preview that is being confirmed.
func (v *visit) confirmedDryRun() string { return shownIn(v.r.PostForm).Get("dry-run") }

// Changing says that the page shows a preview again, since the last had become untrue.
func (page *formPage) Changing() bool { return page.Warning == changedMeanwhile }
