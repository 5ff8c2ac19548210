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
const replyServiceName = "replies"

var replyService = NewPeerService(replyServiceName, receiveReplies)

// replyBacklog is how many bytes of replies may wait for one node before more are dropped.
const replyBacklog = 32 * mib

// A replySender is the sending end. It makes its link when there is something to send.
type replySender struct {
	broker *Broker
	node   uint64

	mu      sync.Mutex
	link    *peernet.Link
	waiting []reply // for a link that is being made
	weight  int     // of those
}

func (b *Broker) replySenderTo(node uint64) *replySender {
	line, known := b.replies.senders.Load(node)
	if !known {
		line, _ = b.replies.senders.LoadOrStore(node, &replySender{broker: b, node: node})
	}
	return line.(*replySender)
}

func (l *replySender) send(r reply) {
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

func (l *replySender) connect() {
	link, err := l.broker.cluster.Mesh().Open(l.broker.ctx, l.node, replyServiceName)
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

// A replyReceiver is the receiving end of a link.
type replyReceiver struct {
	link    *peernet.Link
	drained chan struct{}
}

func receiveReplies(b *Broker, link *peernet.Link) {
	source := &replyReceiver{link, make(chan struct{})}
	defer close(source.drained)
	if old, replaced := b.replies.receivers.Swap(link.Peer().Node, source); replaced { // what is left there must not come late
		old.(*replyReceiver).link.Close()
		<-old.(*replyReceiver).drained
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
