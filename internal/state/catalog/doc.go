// Package catalog is the state machine of definitions: vhosts, users, permissions, policies, limits, exchanges,
// queues, bindings and shovels. It checks permissions and routes messages, but holds no messages and does no I/O.
//
// A client acts as a [Principal], through the [Access] that [Catalog.Connect] returns, and publishes through a [Router].
// An administrator adds anything, from one user to a whole site, through [Catalog.Define]. The other methods of
// Catalog check no permissions. A refused request returns a *refusal.Error and changes nothing. Any other error is the Log's.
//
// # Changes
//
// An operation validates its request and plans a list of changes (plan.go). The durable ones go to the Log as one
// atomic batch, and take effect when the log hands them to Apply, as they do in a replay; nothing else changes durable
// state. The others are applied straight after. Whatever depends on non-durable state, such as whether an auto-delete
// exchange has lost its last binding, is decided by the plan, so that Apply yields the same durable state on every run.
// A binding is durable when both of its ends are. In a cluster every change is logged, and each node runs its effects
// as it applies it (cluster.go). A [Preview] describes a plan rather than committing it.
//
// # Where things are
//
//	records.go, state.go     the stored records, and how each changes the state
//	arguments.go             the table of queue arguments, from which validation, policies and settings follow
//	govern.go, reach.go      which policies govern a queue or an exchange
//	principal.go, access.go  who acts, and one connection's view of a vhost
//	router.go, explain.go    routing a message, and saying where one would go
//	delay.go                 the hidden queue in which an x-delayed-message exchange holds messages until they are due
//	topic.go                 Kafka's topics, each an exchange and the streams that are bound to it
//
// # Locks
//
// They are taken in this order:
//
//  1. The mutation mutex, from the making of a plan until it has been applied, and so across a disk sync. A client's
//     declare or bind that changes nothing does not take it, unless it redeclares a queue that is being deleted.
//  2. In a cluster, the node's turn to change the catalog ([Cluster.Reserve]).
//  3. The locks that the broker takes in [Queues], in [Options.AccessChanged] and in a deletion's closeQueue.
//  4. The state lock, only to read or write memory. It has stripes so that readers do not contend, and must not be
//     taken twice. No pattern is evaluated and no password is hashed under it.
//
// Apply runs on the log's goroutine, and never takes the mutation mutex, whose holder may be waiting for it. On a lone
// node that holder calls Queues and AccessChanged. In a cluster Apply calls them, since the change may be another node's.
// No other lock is taken together with hashQueue.mu. An Access, a Router and a [Rights] each belong to one goroutine at a time.
package catalog
