package httpapi

import (
	"net/http"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A tag is the user tag that a route requires of its caller.
type tag uint8

const (
	anyone     tag = iota // no login at all
	management            // any of the four tags
	// observer is management, except that a caller with monitoring needs no permissions in the path's vhost.
	observer
	policymaker
	monitoring
	administrator
)

// requirements lists, for each required tag, the user tags that satisfy it, and RabbitMQ's refusal for a user with none.
var requirements = [...]struct {
	metBy   []string
	refusal string
}{
	management:    {[]string{"management", "policymaker", "monitoring", "administrator"}, "Not management user"},
	policymaker:   {[]string{"policymaker", "administrator"}, notYours},
	monitoring:    {[]string{"monitoring", "administrator"}, "Not monitor user"},
	administrator: {[]string{"administrator"}, "Not administrator user"},
}

const notYours = "User not authorised to access object"

// A caller is who sent a request.
type caller struct{ catalog.Principal }

func (c caller) has(needed tag) bool { return c.HasAnyTag(requirements[needed].metBy...) }

func (r *request) logIn() (err error) {
	if r.consoleLogin != nil {
		r.caller.Principal, err = r.broker.Auth().Resume(*r.consoleLogin, r.RemoteAddr)
		if err != nil {
			r.caller.Name = r.consoleLogin.Name // for the log
			return r.refuse(err.Error())
		}
		r.caller.Origin.Address = r.RemoteAddr
		return nil
	}
	if name, password, given := r.BasicAuth(); given {
		r.caller.Principal, err = r.broker.Auth().LogIn(auth.Credentials{User: name, Password: password, Protocol: audit.HTTP, Address: r.RemoteAddr})
		if err == nil {
			return nil
		}
		r.logRefusal(err.Error())
	}
	r.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
	return &failure{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}
}

// authorise checks the caller's tags, and then the node and the vhost in the path.
func (r *request) authorise(needed tag) error {
	switch {
	case needed == anyone:
		return nil
	case !r.caller.has(management):
		r.broker.RecordRefusal(r.caller.Principal, "", "the user has no tag for the HTTP API")
		return r.refuse(requirements[management].refusal)
	case needed > observer && !r.caller.has(needed):
		return r.refuse(requirements[needed].refusal)
	case r.hasWildcard("node") && r.outline().Member(r.PathValue("node")) == nil:
		return errNotFound
	case !r.hasWildcard("vhost"):
		return nil
	}
	switch _, found := r.catalog.Vhost(r.vhost()); {
	case !found && (r.Method == http.MethodPut || r.Method == http.MethodPost):
		return refusal.New(refusal.NotFound, "vhost_not_found")
	case !found:
		return errNotFound
	case r.mayEnter(r.vhost()), needed == observer && r.caller.has(monitoring):
		return nil
	case needed == policymaker:
		return r.refuse(notYours)
	}
	return r.refuse("User not authorised to access virtual host")
}

// mayEnter says whether the caller may see what is in a vhost.
func (r *request) mayEnter(vhost string) bool {
	return r.caller.has(administrator) || r.catalog.MayEnter(r.caller.Principal, vhost)
}

// mayWatch says whether the caller may see that a vhost exists, and its totals.
func (r *request) mayWatch(vhost string) bool { return r.caller.has(monitoring) || r.mayEnter(vhost) }

func (r *request) refuse(reason string) error {
	r.logRefusal("user '" + r.caller.Name + "': " + reason)
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

// logRefusal logs the route's pattern and not the path, which may hold a password.
func (r *request) logRefusal(cause string) {
	r.server.logRefusal(r.RemoteAddr, r.Method+" "+r.Pattern, cause)
}

func (s *Server) logRefusal(peer, route, cause string) {
	s.logger.Warn("HTTP access denied", "peer", peer, "route", route, "cause", cause[:min(len(cause), 512)])
}
