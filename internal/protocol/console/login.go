package console

import (
	"cmp"
	"crypto/subtle"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	loginPage = "login"
	// maxLoginForm bounds what the node reads from somebody who has not logged in.
	maxLoginForm = 64 << 10

	// The name of each field for a password, which no page sends back, ends in one of these.
	passwordName, repeatedName = "password", "repeated"

	administrator = "administrator"
	policymaker   = "policymaker"
	monitoring    = "monitoring"
)

type loginForm struct{ Action, Name, Draft, Refusal string }

func logIn(v *visit) *view {
	form := &loginForm{Action: v.here()}
	shown := &view{template: "login", Title: "Log in", Body: form}
	if !v.posted() {
		return shown
	}
	if err := v.readAnonymousForm(); err != nil {
		return v.fail(err)
	}
	form.Name, form.Draft, shown.status = v.r.PostForm.Get("username"), v.r.PostForm.Get("draft"), http.StatusForbidden
	api, accepted := v.console.options.LogIn(form.Name, v.r.PostForm.Get(passwordName), v.r.RemoteAddr)
	switch {
	case !accepted:
		form.Refusal = "The name or the password is wrong, or this user may log in only from the node's own machine."
	case !v.identify(api):
		form.Refusal = "This user has none of the tags management, policymaker, monitoring and administrator. An administrator can add one."
	default:
		v.console.sessions.end(v.sessionID())
		s := v.console.sessions.start(form.Name, api)
		if draft, _ := url.ParseQuery(form.Draft); len(draft) > 0 {
			s.draft.Store(&draft)
		}
		v.setCookie(s.id, int(v.console.sessions.lifetime.Seconds()))
		return v.redirect(ownAddress(v.query.Get("next")))
	}
	return shown
}

// ownAddress rebuilds an address from its parts, so that it can lead nowhere but to a page.
func ownAddress(given string) string {
	path, rest, _ := strings.Cut(given, "?")
	path = strings.TrimPrefix(path, "./")
	if _, known := pages[path]; !known || path == "logout" {
		return "./"
	}
	query, _ := url.ParseQuery(rest)
	return join(path, query)
}

// askForLogin carries a form that was sent too late through the login, if it is small enough.
func (v *visit) askForLogin() *view {
	to := address(loginPage, "next", when(v.here() != "./", v.here()))
	if !v.posted() || v.path == "logout" || v.readAnonymousForm() != nil {
		return v.redirect(to)
	}
	maps.DeleteFunc(v.r.PostForm, func(name string, _ []string) bool {
		return strings.HasSuffix(name, passwordName) || name == repeatedName
	})
	draft := v.r.PostForm.Encode()
	return &view{template: "login", Title: "Log in", status: http.StatusForbidden, Body: &loginForm{
		Action: to, Draft: when(len(url.QueryEscape(draft)) < maxLoginForm/2, draft), Refusal: "You have been logged out, so nothing was changed.",
	}}
}

func (v *visit) readAnonymousForm() error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxLoginForm)
	return v.readForm()
}

func logOut(v *visit) *view {
	if !v.posted() {
		return v.redirect("./")
	}
	v.console.sessions.end(v.session.id)
	v.setCookie("", -1)
	return v.redirect(loginPage)
}

// resume finds the browser's session, and ends it if the API no longer admits its user.
func (v *visit) resume() bool {
	s := v.console.sessions.find(v.sessionID())
	if s != nil && v.identify(s.api) {
		v.session = s
	} else if s != nil {
		v.console.sessions.end(s.id)
	}
	return v.session != nil
}

func (v *visit) identify(api http.Handler) bool {
	var me struct{ Tags []string }
	v.api = api
	err := v.call(http.MethodGet, "whoami", nil, &me)
	v.tags = me.Tags
	return err == nil
}

// has says whether the user has a tag, or one that includes it.
func (v *visit) has(tag string) bool {
	if tag == shovelViewer {
		return v.has(policymaker) || v.has(monitoring)
	}
	return tag == "" || slices.Contains(v.tags, tag) || slices.Contains(v.tags, administrator)
}

func (v *visit) hasToken() bool {
	return subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("token")), []byte(v.session.token)) == 1
}

// cookieName has the port in it, since a browser shares its cookies among all ports of a host.
func (v *visit) cookieName() string {
	usual := "80"
	if v.r.TLS != nil {
		usual = "443"
	}
	return "usagi_" + cmp.Or((&url.URL{Host: v.r.Host}).Port(), usual)
}

func (v *visit) sessionID() string {
	if cookie, err := v.r.Cookie(v.cookieName()); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie uses SameSite=Lax, so that a link in an alert or a chat opens its page. No GET changes anything.
func (v *visit) setCookie(id string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(), Value: id, MaxAge: seconds, Path: (&url.URL{Path: v.console.options.PathPrefix + "/"}).EscapedPath(),
		HttpOnly: true, Secure: v.r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
}
