package broker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// Some things are known to one node alone, such as its connections, and the others ask for them. A node
// that fails to respond is not waited for again until it has responded to a ping.
const (
	pingEvery = 100 * time.Millisecond
	// CallTimeout bounds a call that another node should respond to at once.
	CallTimeout = 2 * time.Second
)

var errSilent = errors.New("the node does not answer")

// A PeerCall is a [NodeCall], a [QueueCall] or a [PeerService]. Those of other packages are listed in [Options].
type PeerCall interface{ serve(*Broker) }

// servePeers must be called before the mesh starts.
func (b *Broker) servePeers() {
	own := []PeerCall{
		addressCall, replyService, usageCall, shovelsCall, stayingCall,
		topicMissesCall,
		statsCall, stateCall, headsCall, inspectStreamsCall, lastLengthsCall, lossesCall, historyCall,
		surveyCall,
		readOffsetsCall, commitOffsetsCall, readGroupsCall, removeGroupsCall,
		stepsCall, addOffsetsCall, orphansCall, openTransactionsCall,
		liveGroupsCall, offsetsAtCall, arrivalsCall,
	}
	for _, call := range append(own, b.options.PeerCalls...) {
		call.serve(b)
	}
}

// A PeerService is a conversation between two nodes, on a link of its own.
type PeerService struct {
	name   string
	handle func(*Broker, *peernet.Link)
}

// NewPeerService returns a service that closes each link when handle returns.
func NewPeerService(name string, handle func(*Broker, *peernet.Link)) PeerService {
	return PeerService{name, handle}
}

func (s PeerService) serve(b *Broker) {
	b.cluster.Mesh().Serve(s.name, func(link *peernet.Link) { s.handle(b, link) })
}

// SendJSON sends one frame of a [PeerService]. The value must have a form in JSON.
func SendJSON(link *peernet.Link, value any) {
	frame, _ := json.Marshal(value)
	link.Send(frame)
}

// ReceiveJSON reads what SendJSON has sent.
func ReceiveJSON(link *peernet.Link, into any) error {
	frame, err := link.Receive()
	if err != nil {
		return err
	}
	return json.Unmarshal(frame, into)
}

// A NodeCall is a request that any node handles promptly, from what it has itself.
type NodeCall[Q, A any] struct {
	method string
	handle func(*Broker, Q) A
}

// NewNodeCall returns a call whose requests and responses travel as gob.
func NewNodeCall[Q, A any](method string, handle func(*Broker, Q) A) NodeCall[Q, A] {
	return NodeCall[Q, A]{method, handle}
}

func (c NodeCall[Q, A]) serve(b *Broker) {
	peernet.Handle(b.cluster.Mesh(), c.method, func(_ context.Context, _ peernet.Identity, request Q) (A, error) {
		return c.handle(b, request), nil
	})
}

func (c NodeCall[Q, A]) ask(b *Broker, node uint64, request Q) (A, error) {
	return callNode[A](b.ctx, b.cluster, node, c.method, request)
}

// AskAll returns this node's response followed by the others', and the names of the nodes that did not respond.
func (c NodeCall[Q, A]) AskAll(b *Broker, request Q) (responses []A, silent []string) {
	own := c.handle(b, request)
	responses, silent = c.AskOthers(b, request)
	return append([]A{own}, responses...), silent
}

// AskOthers is AskAll without this node. It asks them all at once.
func (c NodeCall[Q, A]) AskOthers(b *Broker, request Q) (responses []A, silent []string) {
	others := slices.DeleteFunc(slices.Clone(b.members()), func(m membership.Member) bool { return m.ID == b.cluster.ID() })
	received := make([]*A, len(others))
	var asking sync.WaitGroup
	for i, m := range others {
		asking.Go(func() {
			if response, err := c.ask(b, m.ID, request); err == nil {
				received[i] = &response
			}
		})
	}
	asking.Wait()
	for i, response := range received {
		if response != nil {
			responses = append(responses, *response)
		} else {
			silent = append(silent, others[i].Name)
		}
	}
	return responses, silent
}

// callNode fails at once for a node that is known to be silent.
func callNode[A, Q any](ctx context.Context, c *clusterMember, node uint64, method string, request Q) (response A, err error) {
	if _, silent := c.silent.Load(node); silent || node == 0 {
		return response, errSilent
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	response, err = peernet.Call[A](ctx, c.Mesh(), node, method, request)
	if errors.Is(err, peernet.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded) {
		if _, known := c.silent.LoadOrStore(node, true); !known {
			go c.pingUntilHeard(node)
		}
	}
	return response, err
}

func (c *clusterMember) pingUntilHeard(node uint64) {
	defer c.silent.Delete(node)
	for ctx := c.broker.ctx; c.Layout().Member(node) != nil; {
		if c.Ping(ctx, node) == nil || !clock.Pause(ctx, pingEvery) {
			return
		}
	}
}
