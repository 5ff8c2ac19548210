package broker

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

// A Session is a connection that has logged in.
type Session struct {
	Link
	ID          uint64 // counts up from 1
	User, Vhost string
	// Gone is closed once the connection has given back what it held, and is no longer listed.
	Gone chan struct{}

	client   *catalog.Access
	channels int
	expiry   *time.Timer // closes the connection when its login ends; nil if that never does
}

// Token tells the session from any other in the cluster, and is what its exclusive queues have as their owner.
func (s *Session) Token() uint64 { return s.client.Token() }

// OpenCounts is a number of connections and of channels.
type OpenCounts struct{ Connections, Channels int }

// Churn counts what has been opened and closed since the node started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed, ChannelsOpened, ChannelsClosed uint64
	QueuesCreated, QueuesDeleted                                         uint64
}

// sessions are counted by vhost and by user, so that checking a limit takes no search.
type sessions struct {
	mu                            sync.Mutex
	open                          map[*Session]struct{}
	ofVhost, ofUser, userChannels tallies
	churn                         Churn
	past                          map[string]counters.Counts // by vhost: the traffic of no open session
}

type tallies map[string]int

func (t *tallies) add(name string, n int) {
	if *t == nil {
		*t = tallies{}
	}
	(*t)[name] += n
	if (*t)[name] == 0 {
		delete(*t, name)
	}
}

// A share is what a node counts against the limits of a vhost and a user.
type (
	share   struct{ OfVhost, OfUser, UserChannels int }
	shareOf struct{ Vhost, User string }
)

var openCountsCall = NewNodeCall("broker.share", func(b *Broker, of shareOf) share {
	s := &b.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	return share{s.ofVhost[of.Vhost], s.ofUser[of.User], s.userChannels[of.User]}
})

// shareElsewhere asks the other nodes only if there is a limit to check. It misses what they admit meanwhile.
func (c *Client) shareElsewhere(limited bool) (sum share) {
	if limited {
		responses, _ := openCountsCall.AskOthers(c.broker, shareOf{c.Vhost(), c.User()})
		for _, s := range responses {
			sum = share{sum.OfVhost + s.OfVhost, sum.OfUser + s.OfUser, sum.UserChannels + s.UserChannels}
		}
	}
	return sum
}

// Register lists the client's connection, unless that would pass a limit. From then on the link is
// closed if its user or its vhost is deleted, or its login expires.
func (c *Client) Register(link Link) error {
	s, limit := &c.broker.sessions, c.broker.options.MaxConnections
	vhost, user := c.Limits()
	others := c.shareElsewhere(vhost.Bounds(catalog.MaxConnections) || user.Bounds(catalog.MaxConnections))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case limit > 0 && len(s.open) >= limit:
		return refusal.New(refusal.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	case vhost.Reached(catalog.MaxConnections, s.ofVhost[c.Vhost()]+others.OfVhost):
		return refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached",
			c.Vhost(), c.User(), vhost[catalog.MaxConnections])
	case user.Reached(catalog.MaxConnections, s.ofUser[c.User()]+others.OfUser):
		return refusal.New(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached",
			c.User(), user[catalog.MaxConnections])
	}
	if err := c.CheckAccess(); err != nil { // a deletion since Connect has not seen this session
		return err
	}
	s.churn.ConnectionsOpened++
	c.session = &Session{Link: link, ID: s.churn.ConnectionsOpened, User: c.User(), Vhost: c.Vhost(), Gone: make(chan struct{}), client: c.Access}
	if who := c.Principal(); !who.Expires.IsZero() {
		c.session.expiry = time.AfterFunc(time.Until(who.Expires), func() { link.Close("the login of user '" + who.Name + "' has expired") })
	}
	if s.open == nil {
		s.open = map[*Session]struct{}{}
	}
	s.open[c.session] = struct{}{}
	s.ofVhost.add(c.Vhost(), 1)
	s.ofUser.add(c.User(), 1)
	return nil
}

// Close deletes the client's exclusive queues, and ends its session if it has one.
func (c *Client) Close() error {
	for _, q := range c.ExclusiveQueues() {
		if q.Settings().DeadLetter != nil {
			_ = c.broker.deleteUnused(q, false) // which keeps its dead letters; what fails is deleted below
		}
	}
	err := c.Access.Close()
	if s, ended := &c.broker.sessions, c.session; ended != nil {
		c.broker.publishers.retire(c.publisher)
		if ended.expiry != nil {
			ended.expiry.Stop()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, ended)
		s.ofVhost.add(ended.Vhost, -1)
		s.ofUser.add(ended.User, -1)
		s.closeChannels(ended, ended.channels)
		s.churn.ConnectionsClosed++
		s.addPast(ended.Vhost, ended.Traffic())
		close(ended.Gone)
		c.session = nil
	}
	return err
}

// OpenChannel counts a channel of a registered client, unless that would pass a limit.
func (c *Client) OpenChannel() error {
	s, limit := &c.broker.sessions, c.broker.options.MaxChannels
	_, user := c.Limits()
	others := c.shareElsewhere(user.Bounds(catalog.MaxChannels))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case user.Reached(catalog.MaxChannels, s.userChannels[c.User()]+others.UserChannels):
		return refusal.New(refusal.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)",
			c.User(), user[catalog.MaxChannels])
	case limit > 0 && s.churn.ChannelsOpened-s.churn.ChannelsClosed >= uint64(limit):
		return refusal.New(refusal.NotAllowed, "number of channels opened on node '%s' has reached the maximum allowed limit of (%d)",
			c.broker.options.Name, limit)
	}
	c.session.channels++
	s.userChannels.add(c.User(), 1)
	s.churn.ChannelsOpened++
	return nil
}

// CloseChannel undoes an OpenChannel.
func (c *Client) CloseChannel() {
	c.broker.sessions.mu.Lock()
	defer c.broker.sessions.mu.Unlock()
	c.broker.sessions.closeChannels(c.session, 1)
}

func (s *sessions) closeChannels(of *Session, n int) {
	of.channels -= n
	s.userChannels.add(of.User, -n)
	s.churn.ChannelsClosed += uint64(n)
}

func (s *sessions) addPast(vhost string, counts counters.Counts) {
	if s.past == nil {
		s.past = map[string]counters.Counts{}
	}
	counts.Add(new(s.past[vhost]))
	s.past[vhost] = counts
}

// OpenByUser counts what each user has open on this node.
func (b *Broker) OpenByUser() map[string]OpenCounts {
	s := &b.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	loads := make(map[string]OpenCounts, len(s.ofUser))
	for user, connections := range s.ofUser {
		loads[user] = OpenCounts{connections, s.userChannels[user]}
	}
	return loads
}

// Sessions lists this node's open connections, oldest first.
func (b *Broker) Sessions() []*Session {
	b.sessions.mu.Lock()
	open := slices.Collect(maps.Keys(b.sessions.open))
	b.sessions.mu.Unlock()
	slices.SortFunc(open, func(a, b *Session) int { return cmp.Compare(a.ID, b.ID) })
	return open
}

// Totals gives the traffic of each vhost's clients on this node, past and present, and its churn. So that
// a sum never falls, a deleted vhost keeps its entry.
func (b *Broker) Totals() (map[string]counters.Counts, Churn) {
	s := &b.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	totals := map[string]counters.Counts{}
	maps.Copy(totals, s.past)
	for session := range s.open {
		counts := session.Traffic()
		counts.Add(new(totals[session.Vhost]))
		totals[session.Vhost] = counts
	}
	churn, activity := s.churn, b.catalog.Activity()
	churn.QueuesCreated, churn.QueuesDeleted = activity.QueuesCreated.Load(), activity.QueuesDeleted.Load()
	return totals, churn
}

func (b *Broker) reviewSessions() {
	for _, s := range b.Sessions() {
		if err := s.client.CheckAccess(); err != nil {
			s.Close(err.Error())
		} else {
			s.Review()
		}
	}
}
