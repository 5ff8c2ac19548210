package forward

import (
	"sync"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A line is a feed's link to one leader, with the requests and the loans that end with it.
type line struct {
	feed *Feed
	link *peernet.Link

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan record.Reader // nil once it is closed
	loans   map[uint64]*loan
}

func newLine(f *Feed, link *peernet.Link) *line {
	return &line{feed: f, link: link, waiting: map[uint64]chan record.Reader{}, loans: map[uint64]*loan{}}
}

// read handles the leader's frames until the link ends.
func (l *line) read() {
	for {
		frame, err := l.link.Receive()
		if err != nil {
			return
		}
		fields := record.NewReader(frame)
		kind := fields.Uint()
		if kind == kindAnswer {
			l.feed.takeAnswer(&fields)
			continue
		}
		id := fields.Uint()
		l.mu.Lock()
		waiter, lent := l.waiting[id], l.loans[id]
		if kind == kindReply {
			delete(l.waiting, id)
		}
		l.mu.Unlock()
		switch {
		case kind == kindReply && waiter != nil:
			waiter <- fields
		case lent == nil:
		case kind == kindDeliver:
			lent.receive(fields)
		case kind == kindDeleted:
			lent.end(shard.ErrNoQueue)
		case kind == kindEvicted:
			lent.end(shard.ErrElsewhere)
		}
	}
}

func (l *line) close() {
	l.link.Close()
	l.mu.Lock()
	waiting, loans := l.waiting, l.loans
	l.waiting, l.loans = nil, nil
	l.mu.Unlock()
	for _, waiter := range waiting {
		close(waiter)
	}
	for _, lent := range loans {
		lent.end(shard.ErrElsewhere)
	}
}

// ask makes a request. If the line ends first, that may or may not have been carried out.
func (l *line) ask(r request) (given record.Reader, _ error) {
	r.revision = l.feed.relay.catalog.Revision()
	waiter := make(chan record.Reader, 1)
	l.mu.Lock()
	if l.waiting == nil {
		l.mu.Unlock()
		return given, shard.ErrElsewhere
	}
	l.last++
	id := l.last
	l.waiting[id] = waiter
	l.mu.Unlock()
	l.link.Send(r.frame(id))
	given, replied := <-waiter
	if !replied {
		return given, shard.ErrElsewhere
	}
	err := readFault(&given)
	return given, err
}

// lend has the frames for a token passed to a loan, or with nil no longer.
func (l *line) lend(token uint64, lent *loan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.loans, token)
	if lent != nil && l.loans != nil {
		l.loans[token] = lent
	}
}
