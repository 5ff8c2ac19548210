package console

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// refreshHeader marks the requests by which a page keeps itself up to date.
const refreshHeader = "Usagi-Refresh"

// A view is what a page shows.
type view struct {
	template string
	status   int
	// streamed says that the template takes its time, so that what it writes is sent at once.
	streamed bool
	// vhost is set by a page that needs a vhost, and has picked one because the user chose none.
	vhost string

	Kind, Title, Lead string
	Actions, Tabs     []link
	// Live says that the parts with the attribute data-live are worth reading again.
	Live bool
	Body any
}

// A report is the body of most pages. Any part may be missing.
type report struct {
	Verdict *verdict
	Chips   []link // narrow the first table
	Tiles   []cell
	Charts  *charts
	Tables  []*table
	Panels  []panel
}

// A panel is a list of facts.
type panel struct {
	Title, Empty string
	Facts        []cell
}

// A frame is a view with what goes round it.
type frame struct {
	*view
	Assets, Version     string
	User, Token, Notice string
	CutOff              bool
	Running             []link // the user's transfers that are under way
	Menu                []menuGroup
	// Withdrawn names the page's actions that the user may not use. Offers says whether the user may use an address.
	Withdrawn string
	Offers    func(address string) bool
	Scope     string
	Scopes    []link
}

type menuGroup struct {
	Title   string
	Entries []menuEntry
}

type menuEntry struct {
	entry
	Address string
	Current bool
}

//go:embed templates
var templateFiles embed.FS

var templateFunctions = template.FuncMap{
	"line": termsafe.Line, "lines": termsafe.Text, "words": words, "plural": english.Plural, "shorten": shorten,
	"ago": formatAgo, "since": formatSince, "time": formatTime,
	"address": address, "addressOf": addressOf, "exchange": exchangeName,
	"count": func(n int) string { return formatCount(float64(n)) },
	"total": func(n int64) string { return formatCount(float64(n)) },
	"bytes": func(n int) string { return formatBytes(float64(n)) },
	"span":  func(millis int64) string { return formatSpan(float64(millis)) },
}

// templates has each page's template, with the parts that all share. The commands never need them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	parts := template.Must(template.New("layout.html").Funcs(templateFunctions).ParseFS(templateFiles, "templates/parts/*.html"))
	files, _ := templateFiles.ReadDir("templates") // it is embedded
	all := map[string]*template.Template{}
	for _, file := range files {
		if name, isPage := strings.CutSuffix(file.Name(), ".html"); isPage {
			all[name] = template.Must(template.Must(parts.Clone()).ParseFS(templateFiles, path.Join("templates", file.Name())))
		}
	}
	return all
})

// respond shows the visit's failure, or else a view if there is one.
func (v *visit) respond(shown *view) {
	if v.err != nil {
		shown = v.problemView()
	} else if shown == nil {
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	layout, data := templates()[shown.template], v.frame(shown)
	var page bytes.Buffer
	if shown.streamed {
		_ = layout.Execute(v.w, data) // the browser may leave at any time
	} else if err := layout.Execute(&page, data); err != nil {
		v.console.options.Logger.Error("a page of the console could not be made", "page", v.path, "error", err)
		http.Error(v.w, "The page could not be made. The node's log says why.", http.StatusInternalServerError)
	} else {
		v.w.WriteHeader(cmp.Or(shown.status, http.StatusOK))
		_, _ = page.WriteTo(v.w)
	}
}

var problemTitles = map[int]string{http.StatusNotFound: "Not here", http.StatusForbidden: "Not allowed"}

type problemPage struct {
	Reason string
	// Back leads to the list that the page belongs to, or else to the overview.
	Back link
}

// problemView drops a vhost that is closed to the user, or every link on the page would be refused too.
func (v *visit) problemView() *view {
	status, body := statusOf(v.err), problemPage{v.err.Error(), link{Label: "the overview", Address: "./"}}
	if v.session != nil && v.scope() != "" && v.call(http.MethodGet, apiPath("usagi/permitted", v.scope()), nil, nil) != nil {
		if !v.isWithheld(v.scope()) { // where the clients can still be seen, the cause may be another
			body.Reason = "You have no permissions in the vhost " + quote(v.scope()) + ", or it no longer exists."
		}
		v.query.Del("vhost")
	}
	for _, group := range menu {
		for _, e := range group.entries {
			if to := address(e.Page, "vhost", v.scope()); e.Page == v.section && v.session != nil && v.mayOpen(to) && to != join(v.path, v.r.URL.Query()) {
				body.Back = link{Label: e.Label, Address: to}
			}
		}
	}
	return &view{template: "problem", status: status, Title: cmp.Or(problemTitles[status], "That did not work"), Body: body}
}

func (v *visit) frame(shown *view) frame {
	f := frame{view: shown, Assets: assetsPath(), CutOff: v.cutOff}
	if v.session == nil {
		return f
	}
	f.Version, f.User, f.Token, f.Scope = v.console.options.Version, v.session.user, v.session.token, cmp.Or(shown.vhost, v.scope())
	if v.r.Header.Get(refreshHeader) == "" {
		f.Notice = *cmp.Or(v.session.notice.Swap(nil), new(string))
	}
	f.Offers = v.mayOpen
	if withdrawn := v.removeRefused(shown); !v.cutOff {
		f.Withdrawn = strings.Join(withdrawn, ", ")
	}
	if v.path != "progress" {
		f.Running = v.runningJobs()
	}
	for _, group := range menu {
		shown := menuGroup{Title: group.title}
		for _, e := range group.entries {
			if v.mayOpen(e.Page) {
				shown.Entries = append(shown.Entries, menuEntry{e, address(e.Page, "vhost", v.scope()), e.Page == v.section})
			}
		}
		f.Menu = append(f.Menu, shown)
	}
	if len(v.vhosts) > 1 {
		for _, name := range append([]string{""}, v.vhosts...) {
			f.Scopes = append(f.Scopes, link{Label: cmp.Or(name, "All vhosts"), Address: address(v.section, "vhost", name), Current: name == f.Scope})
		}
	}
	return f
}
