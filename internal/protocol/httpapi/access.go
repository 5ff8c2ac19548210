package httpapi

import (
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A tag is what a route demands of its caller.
type tag uint8

const (
	anyone     tag = iota // no login at all
	management            // any of the four tags
	// onlooker is management, but one who has monitoring needs no permissions in the path's vhost.
	onlooker
	policymaker
	monitoring
	administrator
)

// demands gives the user tags that meet each demand, and RabbitMQ's words for those who have none.
var demands = [...]struct {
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
type caller struct {
	name string
	tags []string
}

var owner = caller{catalog.Owner, demands[administrator].metBy}

func (c caller) has(needed tag) bool {
	return slices.ContainsFunc(c.tags, func(held string) bool { return slices.Contains(demands[needed].metBy, held) })
}

func (r *request) logIn() error {
	if r.proven != nil {
		return r.resume()
	}
	name, password, given := r.BasicAuth()
	if given {
		err := r.broker.Authenticate(name, password, r.RemoteAddr)
		if err == nil {
			user, _ := r.catalog.User(name)
			r.caller = caller{name, user.Tags}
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
		return r.refuse(demands[management].refusal)
	case needed > onlooker && !r.caller.has(needed):
		return r.refuse(demands[needed].refusal)
	case r.names("node") && r.outline().Member(r.PathValue("node")) == nil:
		return errNotFound
	case !r.names("vhost"):
		return nil
	}
	switch _, found := r.catalog.Vhost(r.vhost()); {
	case !found && (r.Method == http.MethodPut || r.Method == http.MethodPost):
		return refusal.New(refusal.NotFound, "vhost_not_found")
	case !found:
		return errNotFound
	case r.mayEnter(r.vhost()), needed == onlooker && r.caller.has(monitoring):
		return nil
	case needed == policymaker:
		return r.refuse(notYours)
	}
	return r.refuse("User not authorised to access virtual host")
}

// mayEnter says whether the caller may see what is in a vhost.
func (r *request) mayEnter(vhost string) bool {
	return r.caller.has(administrator) || r.catalog.MayEnter(r.caller.name, vhost)
}

// mayWatch says whether the caller may see that a vhost exists, and its totals.
func (r *request) mayWatch(vhost string) bool { return r.caller.has(monitoring) || r.mayEnter(vhost) }

func (r *request) refuse(reason string) error {
	r.logRefusal("user '" + r.caller.name + "': " + reason)
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

// logRefusal gives the pattern and not the path, which may hold a password.
func (r *request) logRefusal(cause string) {
	r.server.logRefusal(r.RemoteAddr, r.Method+" "+r.Pattern, cause)
}

func (s *Server) logRefusal(peer, route, cause string) {
	s.logger.Warn("HTTP access denied", "peer", peer, "route", route, "cause", cause[:min(len(cause), 512)])
}
