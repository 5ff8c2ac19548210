package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const defaultSessionTimeout = 8 * time.Hour

// contentPolicy allows only the console's own files, and no inline script or style.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options configure a Console. LogIn and Logger are required.
type Options struct {
	// LogIn checks the password of somebody at an address, and returns the HTTP API as that user.
	LogIn   func(name, password, peer string) (api http.Handler, accepted bool)
	Logger  *slog.Logger
	Version string
	// PathPrefix is where browsers find the console. Requests come with it taken off.
	PathPrefix string
	// SessionTimeout is how long a login lasts: eight hours if zero.
	SessionTimeout time.Duration
}

// Console serves the pages.
type Console struct {
	options     Options
	sessions    sessions
	submissions submissions
	jobs        jobs
}

// New returns a console to which nobody has logged in.
func New(options Options) *Console {
	return &Console{options: options, sessions: sessions{lifetime: cmp.Or(options.SessionTimeout, defaultSessionTimeout)}}
}

// Close stops the transfers that are under way, and returns a function that waits for them to end.
func (c *Console) Close() (wait func()) { return c.jobs.close() }

// sameOrigin is needed besides the sessions' tokens, since the login form has no session yet.
var sameOrigin = http.NewCrossOriginProtection()

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	// A browser enforces each of several policies, so one that is configured can only add to this.
	header["Content-Security-Policy"] = append([]string{contentPolicy}, header["Content-Security-Policy"]...)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	name := strings.TrimPrefix(r.URL.Path, "/")
	if strings.Contains(name, "/") {
		serveAsset(w, r, name)
		return
	}
	v := &visit{console: c, w: w, r: r, path: name, query: r.URL.Query(), permitted: map[string]apitypes.Permitted{}}
	v.respond(v.dispatch())
}

// dispatch runs the page's function. It returns nil if it has failed or redirected.
func (v *visit) dispatch() *view {
	page, known := pages[v.path]
	switch {
	case !known && v.path != loginPage:
		return v.fail(&problem{http.StatusNotFound, "There is no such page."})
	case v.posted() && (page.takesPosts || v.path == loginPage):
		if sameOrigin.Check(v.r) != nil {
			return v.fail(&problem{http.StatusForbidden, "This form was sent by another site's page, so nothing was changed."})
		}
	case v.r.Method != http.MethodGet && v.r.Method != http.MethodHead:
		v.w.Header().Set("Allow", page.methods())
		return v.fail(&problem{http.StatusMethodNotAllowed, "This page can only be read."})
	}
	switch {
	case v.path == loginPage:
		return logIn(v)
	case !v.resume():
		return v.askForLogin()
	case v.query.Has(keptField):
		return v.redirect(v.searched())
	}
	v.section = page.section
	v.readVhosts()
	if err := v.checkTag(); err != nil {
		return v.fail(err)
	}
	if v.r.Method != http.MethodPost {
		v.draft = *cmp.Or(v.session.draft.Swap(nil), new(url.Values))
		return page.show(v)
	}
	if err := v.readForm(); err != nil {
		return v.fail(err)
	}
	if !v.hasToken() {
		v.draft = v.r.PostForm
		return page.show(v)
	}
	return v.once(page.show)
}

// readForm parses a posted form. The content of an uploaded file becomes the value of its field.
func (v *visit) readForm() error {
	err := v.r.ParseForm()
	if err == nil {
		err = v.r.ParseMultipartForm(math.MaxInt32) // the body is bounded, and nothing of it goes to a temporary file
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &problem{http.StatusRequestEntityTooLarge, fmt.Sprintf("The form is larger than the limit of %s.", formatBytes(float64(tooLarge.Limit)))}
	}
	if errors.Is(err, http.ErrNotMultipart) {
		return nil
	}
	if err != nil {
		return invalid("The form could not be read: %v.", err)
	}
	for name := range v.r.MultipartForm.File {
		file, _, _ := v.r.FormFile(name) // these two cannot fail for a file in memory
		content, _ := io.ReadAll(file)
		v.r.PostForm.Set(name, string(content))
	}
	return nil
}
