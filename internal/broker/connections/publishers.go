package connections

import (
	"math/rand/v2"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// rememberedPublishers bounds those whose connections have closed, and again those that never had one.
const rememberedPublishers = 10_000

// A Publisher is who sent a message.
type Publisher struct {
	Vhost string
	apitypes.Publisher
}

// publishers tells who sent a message, from a number that the message carries. The numbers begin at
// random, so that one from another node, or from before a restart, is next to certain to mean nobody here.
type publishers struct {
	mu      sync.Mutex
	last    uint32
	present map[uint32]Publisher
	past    *simplelru.LRU[uint32, Publisher]
	// oneShot has a number for each user in each vhost, for clients with no connection. It is present until evicted.
	oneShot *simplelru.LRU[Publisher, uint32]
}

func (p *publishers) init() {
	p.last, p.present = rand.Uint32(), map[uint32]Publisher{}
	p.past, _ = simplelru.NewLRU[uint32, Publisher](rememberedPublishers, nil) // it fails only for a size of zero
	p.oneShot, _ = simplelru.NewLRU(rememberedPublishers, func(_ Publisher, number uint32) { p.retireLocked(number) })
}

// NumberPublisher returns the number for a client's messages, which is never zero. It is for the client's
// goroutine to call, once. e is nil if it has no connection.
func (r *Registry) NumberPublisher(access *catalog.Access, e *Entry) uint32 {
	who := Publisher{access.Vhost(), apitypes.Publisher{User: access.User()}}
	if e == nil {
		return r.publishers.number(who)
	}
	connection := e.Describe()
	who.Connection, who.Client = connection.Name, connection.ClientName()
	e.publisher = r.publishers.number(who)
	return e.publisher
}

func (p *publishers) number(who Publisher) uint32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if number, known := p.oneShot.Get(who); known {
		return number
	}
	p.last = max(p.last+1, 1)
	p.present[p.last] = who
	if who.Connection == "" {
		p.oneShot.Add(who, p.last)
	}
	return p.last
}

func (p *publishers) retire(number uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireLocked(number)
}

func (p *publishers) retireLocked(number uint32) {
	if who, found := p.present[number]; found {
		delete(p.present, number)
		p.past.Add(number, who)
	}
}

// Publishers returns those of some numbers that this node has given out and still remembers.
func (r *Registry) Publishers(numbers []uint32) map[uint32]Publisher {
	p, known := &r.publishers, map[uint32]Publisher{}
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
