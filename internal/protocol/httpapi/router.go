package httpapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A route is one thing that the API does. In its pattern, {name} stands for one segment. Before the
// handler runs, a {node} must be a member, and a {vhost} must exist and be open to the caller.
type route struct {
	method, pattern string
	needs           tag
	// handle returns a value to send as JSON, a status, or a [written].
	handle func(*request) (any, error)
}

// A router finds routes by whole segments, and the first that fits wins. It stands in for
// http.ServeMux, which takes the names "/", "." and ".." for parts of the path.
type router []splitRoute

type splitRoute struct {
	route
	segments []string
}

func newRouter(table []route) (routes router) {
	for _, r := range table {
		routes = append(routes, splitRoute{r, split(r.pattern)})
	}
	return routes
}

func split(path string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
}

// find returns the request's route, if there is one, and sets its path values. allowed lists the methods that the path takes.
func (routes router) find(r *http.Request, escapedPath string) (found *route, allowed []string) {
	segments := split(escapedPath)
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // the server has parsed it once
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for i := range routes {
		candidate := &routes[i]
		if !slices.EqualFunc(candidate.segments, segments, func(want, got string) bool { return want == got || want[0] == '{' }) {
			continue
		}
		allowed = append(allowed, candidate.method)
		if candidate.method == http.MethodGet {
			allowed = append(allowed, http.MethodHead)
		}
		if found == nil && candidate.method == method {
			found, r.Pattern = &candidate.route, candidate.pattern
			for i, name := range candidate.segments {
				if name[0] == '{' {
					r.SetPathValue(name[1:len(name)-1], segments[i])
				}
			}
		}
	}
	if allowed != nil {
		allowed = slices.Compact(slices.Sorted(slices.Values(append(allowed, http.MethodOptions))))
	}
	return found, allowed
}
