package broker

import (
	"maps"
	"math/rand/v2"
	"slices"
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
	present map[uint32]publisher
	past    *simplelru.LRU[uint32, publisher]
	errands map[publisher]uint32 // each user's in each vhost, which has no connection to end it
}

type publisher struct {
	Vhost string
	apitypes.Publisher
}

func (p *publishers) init() {
	p.last, p.present, p.errands = rand.Uint32(), map[uint32]publisher{}, map[publisher]uint32{}
	p.past, _ = simplelru.NewLRU[uint32, publisher](pastPublishers, nil) // it fails only for a size of zero
}

// enrol gives the client its number, as it first publishes.
func (c *Client) enrol() {
	who := publisher{c.Vhost(), apitypes.Publisher{User: c.User()}}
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

// A roster has some publishers by their numbers.
type roster map[uint32]publisher

var publishersCall = NewNodeCall("broker.roster", func(b *Broker, numbers []uint32) roster {
	p, known := &b.publishers, roster{}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, number := range numbers {
		if who, found := p.present[number]; found {
			known[number] = who
		} else {
			who, found = p.past.Get(number)
			if found {
				known[number] = who
			}
		}
	}
	return known
})

// identify asks the other nodes about the numbers that this one has not given out.
func (b *Broker) identify(numbers []uint32) roster {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	known := publishersCall.handle(b, numbers)
	numbers = slices.DeleteFunc(numbers, func(number uint32) bool { return number == 0 || known[number] != publisher{} })
	if len(numbers) > 0 {
		responses, _ := publishersCall.AskOthers(b, numbers)
		for _, theirs := range responses {
			maps.Copy(known, theirs)
		}
	}
	return known
}

func (r roster) find(vhost string, number uint32) *apitypes.Publisher {
	if who, found := r[number]; found && who.Vhost == vhost {
		return &who.Publisher
	}
	return nil
}
