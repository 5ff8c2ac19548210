package broker

import (
	"math/rand/v2"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// pastPublishers is how many are remembered after their connections have closed.
const pastPublishers = 10_000

// publishers tells who sent a message, from a number that the message carries. The numbers begin at
// random, so that one from another node, or from before a restart, is next to certain to mean nobody here.
type publishers struct {
	mu      sync.Mutex
	last    uint32
	present map[uint32]Publisher
	past    *simplelru.LRU[uint32, Publisher]
	errands map[Publisher]uint32 // each user's in each vhost, which has no connection to end it
}

// A Publisher is who sent a message.
type Publisher struct {
	Vhost string
	apitypes.Publisher
}

func (p *publishers) init() {
	p.last, p.present, p.errands = rand.Uint32(), map[uint32]Publisher{}, map[Publisher]uint32{}
	p.past, _ = simplelru.NewLRU[uint32, Publisher](pastPublishers, nil) // it fails only for a size of zero
}

// enrol gives the client its number, as it first publishes.
func (c *Client) enrol() {
	who := Publisher{c.Vhost(), apitypes.Publisher{User: c.User()}}
	if c.session != nil {
		connection := c.session.Describe()
		who.Connection, who.Client = connection.Name, connection.ClientName()
	}
	p := &c.broker.publishers
	p.mu.Lock()
	defer p.mu.Unlock()
	c.publisher = p.errands[who]
	if c.publisher != 0 {
		return
	}
	p.last = max(p.last+1, 1)
	c.publisher, p.present[p.last] = p.last, who
	if c.session == nil {
		p.errands[who] = p.last
	}
}

func (p *publishers) retire(number uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if who, found := p.present[number]; found {
		delete(p.present, number)
		p.past.Add(number, who)
	}
}

// Publishers returns those of some numbers that this node has given out and still remembers.
func (b *Broker) Publishers(numbers []uint32) map[uint32]Publisher {
	p, known := &b.publishers, map[uint32]Publisher{}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, number := range numbers {
		if who, found := p.present[number]; found {
			known[number] = who
		} else if who, found := p.past.Get(number); found {
			known[number] = who
		}
	}
	return known
}
