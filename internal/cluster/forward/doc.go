// Package forward lets a client of any node use a queue that any node serves.
//
// A node has one [Sender] for each shard that its clients use. The sender keeps one link to the shard's leader, which
// may be this node (sender.go, leaderlink.go). The leader's end of the link is a receiver (receiver.go), and the
// frames between them are in frames.go.
//
// It promises that:
//
//   - a node's batches of publishes and settlements are applied in order, and once each. The sender numbers them, keeps
//     them until they are confirmed, and sends them again on a new link; the shard knows a repeat by its number. Only
//     those for a lost node's local shard are ever given up;
//   - a request (queue.go) reaches the shard after the batches that were sent before it. It does not wait for them to
//     be committed: a caller that must see its publishes first calls [Sender.Await];
//   - a remote subscription lasts as long as its link (remotesubscription.go, and remotesink.go on the leader). What it
//     has not settled by then is requeued, and its consumer subscribes again by itself (consumer.go), so a client sees
//     only a pause and redeliveries;
//   - a node with a replica of the shard is not sent a message's bytes again to deliver them (byposition.go);
//   - memory is bounded: publishers wait while a sender has sendWindow bytes unconfirmed, and a consumer is sent no
//     more than deliveryWindow bytes beyond what its sink has taken.
//
// Everything is safe for concurrent use. Each sender has a goroutine that dials and reads its link, each receiver has
// one that reads its frames, and each request runs in its own on the leader. Locks nest only in these two ways:
//
//	consumer.mu, then Sender.mu, or else the lock of the node's replica and the locks of the consumer's sink
//	the shard's lock, then receiver.mu
//
// A sink's methods run under consumer.mu, as they would under a shard's lock, so they must not block or call their
// proxy. A [Done] runs outside Sender.mu, but may run under the mu of any consumer.
package forward
