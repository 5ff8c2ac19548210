package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/traffic"
)

// A Session is a connection that has logged in.
type Session struct {
	Link
	ID          uint64 // counts up from 1
	User, Vhost string
	// Gone is closed once the connection has given back what it held, and is no longer listed.
	Gone chan struct{}

	client   *catalog.Client
	channels int
}

// Identity is what the session's exclusive queues give as their Owner. It is only for comparing.
func (s *Session) Identity() *catalog.Client { return s.client }

// Churn counts what has been opened and closed since the node started.
type Churn struct{ ConnectionsOpened, ConnectionsClosed, ChannelsOpened, ChannelsClosed uint64 }

// sessions are counted by vhost and by user, so that checking a limit takes no search.
type sessions struct {
	mu                            sync.Mutex
	open                          map[*Session]struct{}
	ofVhost, ofUser, userChannels tallies
	churn                         Churn
	past                          map[string]traffic.Counts // by vhost: the traffic of no open session
}

type tallies map[string]int

func (t *tallies) add(name string, n int) {
	if *t == nil {
		*t = tallies{}
	}
	if (*t)[name] += n; (*t)[name] == 0 {
		delete(*t, name)
	}
}

// Register lists the client's connection, unless that would pass a limit. From then on the link is
// closed if its user or its vhost is deleted.
func (c *Client) Register(link Link) error {
	s, limit := &c.broker.sessions, c.broker.options.MaxConnections
	vhost, user := c.Limits()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case limit > 0 && len(s.open) >= limit:
		return refusal.New(refusal.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	case vhost.Reached(catalog.MaxConnections, s.ofVhost[c.Vhost()]):
		return refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached",
			c.Vhost(), c.User(), vhost[catalog.MaxConnections])
	case user.Reached(catalog.MaxConnections, s.ofUser[c.User()]):
		return refusal.New(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached",
			c.User(), user[catalog.MaxConnections])
	}
	if err := c.Standing(); err != nil { // a deletion since Connect has not seen this session
		return err
	}
	s.churn.ConnectionsOpened++
	c.session = &Session{Link: link, ID: s.churn.ConnectionsOpened, User: c.User(), Vhost: c.Vhost(), Gone: make(chan struct{}), client: c.Client}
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
		c.broker.finishMoves(q)
	}
	err := c.Client.Close()
	if s, ended := &c.broker.sessions, c.session; ended != nil {
		c.broker.publishers.retire(c.publisher)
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
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case user.Reached(catalog.MaxChannels, s.userChannels[c.User()]):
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

func (s *sessions) addPast(vhost string, counts traffic.Counts) {
	if s.past == nil {
		s.past = map[string]traffic.Counts{}
	}
	counts.Add(new(s.past[vhost]))
	s.past[vhost] = counts
}

// Sessions lists the open connections, oldest first.
func (b *Broker) Sessions() []*Session {
	b.sessions.mu.Lock()
	open := slices.Collect(maps.Keys(b.sessions.open))
	b.sessions.mu.Unlock()
	slices.SortFunc(open, func(a, b *Session) int { return cmp.Compare(a.ID, b.ID) })
	return open
}

// Totals gives the traffic of each vhost's clients, past and present, and the node's churn. So that
// a sum never falls, a deleted vhost keeps its entry.
func (b *Broker) Totals() (map[string]traffic.Counts, Churn) {
	s := &b.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	totals := map[string]traffic.Counts{}
	maps.Copy(totals, s.past)
	for session := range s.open {
		counts := session.Traffic()
		counts.Add(new(totals[session.Vhost]))
		totals[session.Vhost] = counts
	}
	return totals, s.churn
}

func (b *Broker) reviewSessions() {
	for _, s := range b.Sessions() {
		if err := s.client.Standing(); err != nil {
			s.Close(err.Error())
		} else {
			s.Review()
		}
	}
}
