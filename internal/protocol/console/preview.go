package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Whatever can discard messages or widen access is previewed, and then confirmed. A confirmation carries a description
// of the preview that was on the page. It holds only if the inputs are still those, and a second preview finds no other
// effects, and no greater loss in any. Otherwise nothing is changed, and the new preview is shown.

// The fields and the button that a preview adds to its form.
const (
	shownName      = "shown"
	regardlessName = "regardless"
	againName      = "again"
)

const changedMeanwhile = "Nothing was changed, since this would now do more than you were shown, or something else. Check it again."

// A preview is what a dry run has found.
type preview struct {
	// Figure is the headline, and Lines are the sentences after it.
	Figure  string
	Lines   []string
	Shares  []cell
	Changes *table
	// Button confirms it, and is empty if there is nothing to do.
	Button string
	Danger bool

	effects []effect
	// dryRun, if set, identifies a dry run that the API remembers. The API then keeps the change within it by itself.
	dryRun string
}

// An effect is one change that a preview shows. Its digest covers all that is said of it except the number of messages.
type effect struct {
	digest string
	// messages are all that it takes or puts at risk, and discarded are among them.
	messages, discarded int
	// transient says that such things come and go by themselves, as queues and connections do.
	transient bool
}

// isWithin says that a preview has the effects that were shown, and loses no more messages to any. If the user has said to go
// ahead regardless, the numbers may have grown, and transient things that lose nothing may have come or gone.
func (p *preview) isWithin(shown url.Values, regardless bool) bool {
	limits := map[string]effect{}
	for entry := range strings.SplitSeq(shown.Get("effects"), ",") {
		var e effect
		if _, err := fmt.Sscan(entry, &e.digest, &e.messages, &e.discarded); err == nil && e.messages >= limits[e.digest].messages {
			limits[e.digest] = e
		}
	}
	met := map[string]bool{}
	for _, e := range p.effects {
		limit, wasShown := limits[e.digest]
		met[e.digest] = true
		fits := wasShown && e.messages <= limit.messages && e.discarded <= limit.discarded
		if regardless {
			worse := e.discarded > limit.discarded && e.messages-e.discarded < limit.messages-limit.discarded // as when a route has gone
			fits = wasShown && !worse || e.transient && e.messages == 0
		}
		if !fits {
			return false
		}
	}
	return regardless || len(met) == len(limits)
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
	var effects []string
	for _, e := range page.Preview.effects {
		effects = append(effects, fmt.Sprint(e.digest, " ", e.messages, e.discarded))
	}
	page.Shown = url.Values{"inputs": {page.digest()}, "effects": {strings.Join(effects, ",")}, "dry-run": {page.Preview.dryRun}}.Encode()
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

// checkConfirmed says whether a form that was sent may be acted on. If not, it is to be shown with its preview. The
// remark is a warning for that, or else something to add to the notice.
func (f *form) checkConfirmed(typed url.Values) (confirmed bool, remark string, _ error) {
	if f.preview == nil {
		return true, "", nil
	}
	shown, again := shownIn(typed), typed.Has(againName)
	confirms := shown.Get("inputs") == f.digest() && !again
	if confirms && shown.Get("dry-run") != "" {
		return true, "", nil
	}
	switch now, err := f.preview(); {
	case err != nil:
		return false, "", err
	case now == nil:
		return !again, "", nil
	case !confirms:
		return false, "", nil
	case now.isWithin(shown, false):
		return true, "", nil
	case typed.Has(regardlessName) && now.isWithin(shown, true):
		var messages int
		for _, e := range now.effects {
			messages += e.messages
		}
		return true, when(messages > 0, " By then that took "+english.Plural(messages, "message", "")+"."), nil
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
