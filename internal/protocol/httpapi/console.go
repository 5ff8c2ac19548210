package httpapi

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// Mount routes to the console every path of the public listeners except /api and /metrics, with the path prefix removed. Call
// it before Serve.
func (s *Server) Mount(console http.Handler) { s.console = console }

// servePage passes a request on to the console, and says whether it was the console's.
func (r *request) servePage() bool {
	prefix := r.server.options.PathPrefix
	path, prefixed := strings.CutPrefix(r.URL.Path, prefix+"/")
	switch first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); { // the API forgives a doubled slash
	case prefixed && path == "cli/rabbitmqadmin" && r.Method == http.MethodGet:
		sendAdminScript(r.w)
	case r.server.console == nil:
		return false
	case prefix != "" && r.URL.Path == prefix:
		http.Redirect(r.w, r.Request, prefix+"/", http.StatusFound)
	case !prefixed || first == "api" || first == "metrics":
		return false
	default:
		r.Body = http.MaxBytesReader(r.w, r.Body, r.server.options.MaxBody)
		http.StripPrefix(prefix, r.server.console).ServeHTTP(pageWriter{pacedWriter{r.w}}, r.Request)
	}
	return true
}

// A pageWriter is a pacedWriter that can be flushed.
type pageWriter struct{ pacedWriter }

func (w pageWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// LogIn checks the password of somebody at an address, and returns the API as that user, with no path prefix. The handler
// checks the user again for each request, and responds with 401 once they are gone or have another password, or if they may
// not connect from the request's address.
func (s *Server) LogIn(name, password, peer string) (_ http.Handler, accepted bool) {
	who, err := s.broker.Auth().LogIn(auth.Credentials{User: name, Password: password, Protocol: audit.Console, Address: peer})
	if err != nil {
		s.logRefusal(peer, "the console's login", err.Error())
		return nil, false
	}
	return http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		r := newRequest(s, inProcess{w}, raw)
		r.consoleLogin = &who
		r.reply(r.dispatch(viaConsole))
	}), true
}

// withoutShadowing leaves out each route that ends in a fixed word where another takes a name, as /api/queues/detailed does,
// so that the console can reach a vhost or a user of any name.
func (routes router) withoutShadowing() router {
	return slices.DeleteFunc(slices.Clone(routes), func(r splitRoute) bool {
		last := len(r.segments) - 1
		return r.segments[last][0] != '{' && slices.ContainsFunc(routes, func(other splitRoute) bool {
			return other.method == r.method && len(other.segments) == len(r.segments) &&
				other.segments[last][0] == '{' && slices.Equal(other.segments[:last], r.segments[:last])
		})
	})
}

// inProcess is the response writer of a request that came by no socket, and whose body therefore cannot stall.
type inProcess struct{ http.ResponseWriter }

func (inProcess) SetReadDeadline(time.Time) error { return nil }
func (w inProcess) Unwrap() http.ResponseWriter   { return w.ResponseWriter }
