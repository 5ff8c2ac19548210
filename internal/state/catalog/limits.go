package catalog

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// The names of the limits.
const (
	MaxConnections = "max-connections" // of a vhost or a user
	MaxQueues      = "max-queues"      // of a vhost
	MaxChannels    = "max-channels"    // of a user
)

// Unset removes a limit, if a definition has it as that limit's value.
const Unset = math.MinInt64

// Limits bound what a vhost or a user may have, by name. A negative one is no bound. A change
// replaces the map, so one that was read stays as it is. Lowering a limit removes nothing.
type Limits map[string]int64

// LimitsOf are the limits of one vhost or user. In a definition, those that are left out stay.
type LimitsOf struct {
	Name   string
	Limits Limits
}

// Bounds reports whether the named limit is set and not negative.
func (l Limits) Bounds(name string) bool {
	limit, set := l[name]
	return set && limit >= 0
}

// Reached reports whether count leaves no room for one more.
func (l Limits) Reached(name string, count int) bool {
	return l.Bounds(name) && int64(count) >= l[name]
}

func (l Limits) check(known ...string) error {
	for name := range l {
		if !slices.Contains(known, name) {
			return refusal.New(refusal.Precondition, "unknown limit '%.32s': it must be %s", name, strings.Join(known, " or "))
		}
	}
	return nil
}

func (l Limits) updated(changes Limits) Limits {
	merged := Limits{}
	maps.Copy(merged, l)
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_ string, value int64) bool { return value == Unset })
	return merged
}

func (l Limits) checkQueues(q *Queue, others int) error {
	if l.Reached(MaxQueues, others) {
		return refusal.New(refusal.Precondition, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", q.Name, q.Vhost, l[MaxQueues])
	}
	return nil
}

// Limits returns the present limits of the client's vhost and of its user. Only an internal user has any.
func (a *Access) Limits() (vhost, user Limits) {
	a.catalog.read(func() {
		vhost = a.vhost.limits
		if u := a.catalog.state.userOf(a.who); u != nil {
			user = u.limits
		}
	})
	return vhost, user
}
