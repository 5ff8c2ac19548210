// Package forward lets a client of any node use a queue that any node serves.
//
// A node has one feed for each shard that its clients use, and the feed has one link to that shard's
// leader, be that this node or another. Batches of publishes and settlements go along it as numbered
// shipments, and are kept until they are answered. When the leader changes they are sent again, and the
// shard knows the repeats by their numbers (feed.go). Requests share the link, so that each sees the
// shipments before it (queue.go).
//
// A consumer is lent its deliveries for as long as the link lasts (loan.go). Whatever it has not settled by
// then is delivered again, and it subscribes anew by itself (consumer.go), so its client notices no more than
// a pause and redeliveries. The leader's end of a link is in host.go and borrower.go, and the frames are in
// frames.go.
//
// Publishers wait while a feed has a window's worth unanswered, and a consumer is sent no more than a window
// beyond what its client has taken.
//
// Everything is safe for concurrent use. A sink's methods run under its consumer's lock, as they would under
// a shard's.
package forward
