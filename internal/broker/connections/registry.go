package connections

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// An Entry is a connection that has logged in.
type Entry struct {
	Handle
	ID          uint64 // counts up from 1
	User, Vhost string
	// Gone is closed once the connection has given back what it held, and is no longer listed.
	Gone chan struct{}

	access    *catalog.Access
	channels  int
	publisher uint32      // its number, or zero if it has not published
	expiry    *time.Timer // closes the connection when its login ends; nil if that never does
	published publishedCounts
}

// Token tells the connection from any other in the cluster, and is what its exclusive queues have as their owner.
func (e *Entry) Token() uint64 { return e.access.Token() }

// Limits are those of a whole node. Zero is no limit.
type Limits struct{ Connections, Channels int }

// Usage is what counts against the limits of one vhost and one user.
type Usage struct{ OfVhost, OfUser, UserChannels int }

// A Registry lists a node's connections. It counts them by vhost and by user, so that checking a limit takes no search.
type Registry struct {
	limits     Limits
	elsewhere  func(vhost, user string) Usage
	publishers publishers

	mu                            sync.Mutex
	open                          map[*Entry]struct{}
	ofVhost, ofUser, userChannels countsByName
	churn                         Churn
	past                          map[string]counters.Counts // by vhost: the traffic of no open connection
	pastPublished                 publishedCounts
}

type countsByName map[string]int

func (c countsByName) add(name string, n int) {
	c[name] += n
	if c[name] == 0 {
		delete(c, name)
	}
}

// NewRegistry returns an empty one. elsewhere sums the Usage of the other nodes. It is called only if there is a
// limit to check, and misses what they admit meanwhile.
func NewRegistry(limits Limits, elsewhere func(vhost, user string) Usage) *Registry {
	r := &Registry{
		limits: limits, elsewhere: elsewhere, open: map[*Entry]struct{}{}, past: map[string]counters.Counts{},
		ofVhost: countsByName{}, ofUser: countsByName{}, userChannels: countsByName{},
	}
	r.publishers.init()
	return r
}

// Usage returns this node's.
func (r *Registry) Usage(vhost, user string) Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Usage{r.ofVhost[vhost], r.ofUser[user], r.userChannels[user]}
}

// Add lists a connection, unless that would pass a limit. From then on it is closed if its login expires, or if
// Review finds that it has lost its access.
func (r *Registry) Add(handle Handle, access *catalog.Access) (*Entry, error) {
	e := &Entry{Handle: handle, User: access.User(), Vhost: access.Vhost(), Gone: make(chan struct{}), access: access}
	vhost, user := access.Limits()
	var others Usage
	if vhost.Bounds(catalog.MaxConnections) || user.Bounds(catalog.MaxConnections) {
		others = r.elsewhere(e.Vhost, e.User)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch limit := r.limits.Connections; {
	case limit > 0 && len(r.open) >= limit:
		return nil, refusal.New(refusal.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	case vhost.Reached(catalog.MaxConnections, r.ofVhost[e.Vhost]+others.OfVhost):
		return nil, refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached",
			e.Vhost, e.User, vhost[catalog.MaxConnections])
	case user.Reached(catalog.MaxConnections, r.ofUser[e.User]+others.OfUser):
		return nil, refusal.New(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached",
			e.User, user[catalog.MaxConnections])
	}
	if err := access.CheckAccess(); err != nil { // a Review since its login has not seen it
		return nil, err
	}
	r.churn.ConnectionsOpened++
	e.ID, r.open[e] = r.churn.ConnectionsOpened, struct{}{}
	r.ofVhost.add(e.Vhost, 1)
	r.ofUser.add(e.User, 1)
	if who := access.Principal(); !who.Expires.IsZero() {
		e.expiry = time.AfterFunc(time.Until(who.Expires), func() { handle.Close("the login of user '" + who.Name + "' has expired") })
	}
	return e, nil
}

// Remove undoes an Add.
func (r *Registry) Remove(e *Entry) {
	if e.expiry != nil {
		e.expiry.Stop()
	}
	r.publishers.retire(e.publisher)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, e)
	r.ofVhost.add(e.Vhost, -1)
	r.ofUser.add(e.User, -1)
	r.closeChannelsLocked(e, e.channels)
	r.churn.ConnectionsClosed++
	r.addTrafficLocked(e.Vhost, e.Traffic())
	r.pastPublished.add(new(e.published.read()))
	close(e.Gone)
}

// OpenChannel counts a connection's channel, unless that would pass a limit. node is the name for a refusal.
func (r *Registry) OpenChannel(e *Entry, node string) error {
	_, user := e.access.Limits()
	var others Usage
	if user.Bounds(catalog.MaxChannels) {
		others = r.elsewhere(e.Vhost, e.User)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch limit := r.limits.Channels; {
	case user.Reached(catalog.MaxChannels, r.userChannels[e.User]+others.UserChannels):
		return refusal.New(refusal.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)",
			e.User, user[catalog.MaxChannels])
	case limit > 0 && r.churn.ChannelsOpened-r.churn.ChannelsClosed >= uint64(limit):
		return refusal.New(refusal.NotAllowed, "number of channels opened on node '%s' has reached the maximum allowed limit of (%d)",
			node, limit)
	}
	e.channels++
	r.userChannels.add(e.User, 1)
	r.churn.ChannelsOpened++
	return nil
}

// CloseChannel undoes an OpenChannel.
func (r *Registry) CloseChannel(e *Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeChannelsLocked(e, 1)
}

func (r *Registry) closeChannelsLocked(e *Entry, n int) {
	e.channels -= n
	r.userChannels.add(e.User, -n)
	r.churn.ChannelsClosed += uint64(n)
}

// List returns the open connections, oldest first.
func (r *Registry) List() []*Entry {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.open))
	r.mu.Unlock()
	slices.SortFunc(open, func(a, b *Entry) int { return cmp.Compare(a.ID, b.ID) })
	return open
}

// Review closes the connections that have lost their user or their vhost, and has the others check their consumers.
func (r *Registry) Review() {
	for _, e := range r.List() {
		if err := e.access.CheckAccess(); err != nil {
			e.Close(err.Error())
		} else {
			e.Review()
		}
	}
}
