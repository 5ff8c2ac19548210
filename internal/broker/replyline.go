package broker

import (
	"slices"
	"sync"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Direct replies for another node's clients go along one link, at most once and in order. A frame is
//
//	vhost (bytes) | address (bytes) | the stored message
const (
	replyService = "replies"
	// replyBacklog is how many bytes of them may wait for one node before more are dropped.
	replyBacklog = 32 * mib
)

// A replyLine is the sending end. It makes its link when there is something to send.
type replyLine struct {
	broker *Broker
	node   uint64

	mu      sync.Mutex
	link    *peernet.Link
	waiting []reply // for a link that is being made
	weight  int     // of those
}

func (b *Broker) replyLineTo(node uint64) *replyLine {
	line, known := b.replies.outward.Load(node)
	if !known {
		line, _ = b.replies.outward.LoadOrStore(node, &replyLine{broker: b, node: node})
	}
	return line.(*replyLine)
}

func (l *replyLine) send(r reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.link != nil {
		select {
		case <-l.link.Done():
			l.link.Close()
			l.link = nil
		default:
		}
	}
	switch {
	case l.weight >= replyBacklog || l.link != nil && l.link.Queued() >= replyBacklog:
		l.broker.dropReply(r, drops.Overflow)
	case l.link != nil:
		l.link.Send(r.frame())
	default:
		l.waiting, l.weight = append(l.waiting, r), l.weight+len(r.message)+len(r.to.Name)
		if len(l.waiting) == 1 {
			go l.connect()
		}
	}
}

func (l *replyLine) connect() {
	link, err := l.broker.cluster.Mesh().Open(l.broker.life, l.node, replyService)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.waiting {
		if err == nil {
			link.Send(r.frame())
		} else {
			l.broker.dropReply(r, drops.Unroutable)
		}
	}
	l.link, l.waiting, l.weight = link, nil, 0
}

func (r reply) frame() []byte {
	return slices.Concat(record.AppendBytes(record.AppendBytes(nil, r.to.Vhost), r.to.Name), r.message)
}

// A replySource is the receiving end of a link.
type replySource struct {
	link    *peernet.Link
	drained chan struct{}
}

func (b *Broker) receiveReplies(link *peernet.Link) {
	source := &replySource{link, make(chan struct{})}
	defer close(source.drained)
	if old, replaced := b.replies.inward.Swap(link.Peer().Node, source); replaced { // what is left there must not come late
		old.(*replySource).link.Close()
		<-old.(*replySource).drained
	}
	for {
		frame, err := link.Receive()
		if err != nil {
			return
		}
		fields := record.NewReader(frame)
		r := reply{to: replyAddress{fields.Text(), fields.Text()}}
		r.message = fields.Take(fields.Len())
		if fields.Done() != nil {
			return
		}
		b.sendReply(r)
	}
}
