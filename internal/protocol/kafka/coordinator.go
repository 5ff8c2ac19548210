package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A group is coordinated by the leader of the data shard that its name picks. So Raft's election is the only
// one, and a group stays where it is when a node comes back.

// coordinatorOf is for a cluster, and returns zero for no node. It is rendezvous hashing: the shard with the highest hash
// wins, so a new one takes no more than its share. One whose leader has no Kafka listener is passed over, but
// not one whose leader is still starting: its groups would leave and come back, perhaps while another shard cannot be asked for them.
func (s *Server) coordinatorOf(group string) (coordinator uint64, shard uint32) {
	node := s.broker.Cluster()
	seen, highest := node.View(), uint64(0)
	for number := uint32(1); int(number) < len(node.Layout().Shards); number++ {
		leader, _ := node.Leader(number)
		started := seen[leader].Up() && seen[leader].Attributes[startedAttribute] != ""
		noListener := leader != node.ID() && started && seen[leader].Attributes[vhostAttribute] != s.options.Vhost
		if score := routing.Hash(binary.BigEndian.AppendUint32([]byte(group), number)); score >= highest && !noListener {
			coordinator, shard, highest = leader, number, score
		}
	}
	return coordinator, shard
}

// shardOf returns the shard through which this node coordinates a group, if it leads that.
func (s *Server) shardOf(group string) (uint32, error) {
	node := s.broker.Cluster()
	if node == nil {
		return 0, nil
	}
	coordinator, shard := s.coordinatorOf(group)
	if coordinator != node.ID() || !s.listening.Load() {
		return 0, kerr.NotCoordinator
	}
	return shard, nil
}

// coordinates refuses a group that is not this node's.
func (s *Server) coordinates(group string) error {
	_, err := s.storeOf(group)
	return err
}

// electionWait is how long a client that looks for a coordinator waits for one to be elected. That is sooner than its own
// backoff would find it, and uses none of its retries.
const electionWait = 3 * time.Second

// awaitCoordinator returns the brokers once one of them is a key's coordinator, or after electionWait.
func (c *connection) awaitCoordinator(kind int8, key string) *brokerList {
	ctx, cancel := context.WithTimeout(c.hungUp, electionWait)
	defer cancel()
	for {
		brokers := c.listBrokers()
		if _, err := brokers.coordinator(kind, key); !errors.Is(err, kerr.CoordinatorNotAvailable) || !clock.Pause(ctx, 20*time.Millisecond) {
			return brokers
		}
	}
}

func (c *connection) findCoordinator(r *kmsg.FindCoordinatorRequest, reply *kmsg.FindCoordinatorResponse) {
	brokers := c.awaitCoordinator(r.CoordinatorType, cmp.Or(r.CoordinatorKey, cmp.Or(r.CoordinatorKeys...)))
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		found, err := brokers.coordinator(r.CoordinatorType, key)
		code, text := codeAndText(err)
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: found.id, Host: found.host, Port: found.port, ErrorCode: code, ErrorMessage: text}
	}
	only := find(r.CoordinatorKey) // of the older versions
	reply.NodeID, reply.Host, reply.Port, reply.ErrorCode, reply.ErrorMessage = only.NodeID, only.Host, only.Port, only.ErrorCode, only.ErrorMessage
	for _, key := range distinct(r.CoordinatorKeys, itself) {
		reply.Coordinators = append(reply.Coordinators, find(key))
	}
}

func (l *brokerList) coordinator(kind int8, group string) (_ brokerAddress, err error) {
	const ofGroup, ofTransaction = 0, 1
	id := int32(noBroker)
	switch {
	case kind != ofGroup && kind != ofTransaction:
		err = refuse(kerr.InvalidRequest, "usagi coordinates only groups of consumers, and transactions")
	case l.layout == nil:
		id = loneBroker
	case kind == ofTransaction:
		node, _ := l.server.broker.Cluster().Leader(broker.TransactionShard)
		id = brokerID(node)
	default:
		node, _ := l.server.coordinatorOf(group)
		id = brokerID(node)
	}
	found, listed := l.find(id)
	if !listed {
		err = cmp.Or[error](err, kerr.CoordinatorNotAvailable)
	}
	return found, err
}
