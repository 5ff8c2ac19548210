package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A visit is one request for a page.
type visit struct {
	console *Console
	w       http.ResponseWriter
	r       *http.Request
	path    string
	query   url.Values
	section string

	session *session
	api     http.Handler
	tags    []string
	// vhosts are those that the user knows of. withheld are those among them in which the user has no permissions.
	vhosts, withheld []string
	// permitted has what the API has said of the user's permissions, by the address that was asked.
	permitted map[string]apitypes.Permitted
	// clustered and cutOff come from the API's replies: the node is in a cluster, and it sent some reply while cut off from
	// that.
	clustered, cutOff bool
	// draft is a form that was sent with no session, or with an earlier one. It is only shown again.
	draft url.Values
	// submission is the form that is being posted.
	submission *submission

	// err is the first failure. Reads after it return nothing, and it is shown in place of the page.
	err error
}

// A problem is a refusal, the API's or the console's own.
type problem struct {
	status int
	reason string
}

func (p *problem) Error() string { return p.reason }

func invalid(format string, args ...any) error {
	return &problem{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (v *visit) fail(err error) *view {
	v.err = cmp.Or(v.err, err)
	return nil
}

func (v *visit) redirect(to string) *view {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (v *visit) posted() bool { return v.r.Method == http.MethodPost && v.draft == nil }

// name is that of the thing that the page is about.
func (v *visit) name() string { return v.query.Get("name") }

// scope is the vhost that the page is limited to, or empty for all.
func (v *visit) scope() string { return v.query.Get("vhost") }

// vhost is the scope of a page that needs one. If none was chosen, it is "/" or else the user's first.
func (v *visit) vhost() string {
	own := v.ownVhosts()
	if len(own) == 0 || slices.Contains(own, "/") {
		return cmp.Or(v.scope(), "/")
	}
	return cmp.Or(v.scope(), own[0])
}

// scoped narrows a list of the API to the scope.
func (v *visit) scoped(list string) string {
	if v.scope() == "" {
		return list
	}
	return apiPath(list, v.scope())
}
