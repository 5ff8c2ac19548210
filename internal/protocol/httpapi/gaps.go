package httpapi

import (
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// Lists have RabbitMQ's shapes, in which there is no place to say what they leave out. Headers say it.

// noteWithheld says that the reply leaves out apitypes.OtherVhosts or apitypes.OtherUsers.
func (r *request) noteWithheld(what string) {
	if header := r.w.Header(); !slices.Contains(header.Values(apitypes.WithheldHeader), what) {
		header.Add(apitypes.WithheldHeader, what)
	}
}

// noteUnanswered says that the reply lacks what only those nodes know.
func (r *request) noteUnanswered(nodes []string) {
	var escaped []string
	for _, node := range nodes {
		escaped = append(escaped, url.PathEscape(node))
	}
	if escaped != nil {
		r.w.Header().Set(apitypes.UnansweredHeader, strings.Join(escaped, ","))
	}
}

// noteUnwatched is for a list of what a caller with monitoring may see in every vhost.
func (r *request) noteUnwatched() {
	for _, v := range r.catalog.Vhosts() {
		if !r.names("vhost") && !r.mayWatch(v.Name) {
			r.noteWithheld(apitypes.OtherVhosts)
			return
		}
	}
}
