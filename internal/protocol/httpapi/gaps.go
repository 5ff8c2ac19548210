package httpapi

import (
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// RabbitMQ's lists have no place to say what they leave out, so headers say it.

// noteWithheld says that the reply leaves out apitypes.OtherVhosts or apitypes.OtherUsers.
func (r *request) noteWithheld(what string) {
	if header := r.w.Header(); !slices.Contains(header.Values(apitypes.WithheldHeader), what) {
		header.Add(apitypes.WithheldHeader, what)
	}
}

// noteUnanswered says that the reply lacks what only those nodes know, since they did not respond.
func (r *request) noteUnanswered(nodes []string) {
	var escaped []string
	for _, node := range nodes {
		escaped = append(escaped, url.PathEscape(node))
	}
	if escaped != nil {
		r.w.Header().Set(apitypes.UnansweredHeader, strings.Join(escaped, ","))
	}
}

// noteUnwatched says that the reply leaves out some vhosts, if there are any that the caller may not watch.
func (r *request) noteUnwatched() {
	for _, v := range r.catalog.Vhosts() {
		if !r.hasWildcard("vhost") && !r.mayWatch(v.Name) {
			r.noteWithheld(apitypes.OtherVhosts)
			return
		}
	}
}
