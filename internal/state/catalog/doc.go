// Package catalog is the state machine of definitions: vhosts, users, permissions, policies, limits, exchanges,
// queues, bindings and shovels. It checks permissions and routes messages, but holds no messages and does no I/O.
//
// A client acts as a [Principal], through the [Access] that [Catalog.Connect] returns, and publishes through a [Router].
// An administrator adds anything, from one user to a whole site, through the [Editor] that [Catalog.As] returns. Neither
// that nor Catalog checks permissions. A refused request returns a *refusal.Error and changes nothing. Any other error is the Log's.
//
// # Changes
//
// An operation validates its request and plans a list of changes (plan.go) on the state as it is. The plan goes to a [Sequencer]
// (commit.go), which gathers many into one entry of the log, and turns away one that conflicts with a change that its planner
// had not seen (footprint.go). That one is planned again. Changes take effect when the log hands their entry to Apply, as they
// do in a replay.
//
// A lone node logs only the durable changes (lone.go). Whatever depends on non-durable state, such as whether an auto-delete
// exchange has lost its last binding, is decided by the plan, so that Apply yields the same durable state on every run.
// A binding is durable when both of its ends are. A cluster logs every change, and each node runs its side effects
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
//	vhostdefaults.go         what the node's settings give a new vhost
//	clusterlimits.go         what they allow in all vhosts together
//	history.go               that in which an x-recent-history exchange keeps its last ones
//	audit.go, describe.go    the audit trail, and what a plan adds to it
//	topic.go                 Kafka's topics, each an exchange and the streams that are bound to it
//	configtable.go           the table of their configs, from which validation and settings follow; alter.go changes them
//
// # Locks
//
// They are taken in this order:
//
//  1. A queue's deletion (deletion.go), from the closing of its backlog until the change is finished.
//  2. The mutation mutex. A broad change holds it from the making of its plan until it is finished, and so across a disk sync.
//     Any other holds it only while it hands its plan over, and one that changes nothing does not take it.
//  3. In a cluster, the node's turn to change the catalog, which only a holder of the mutation mutex takes.
//  4. The locks that the broker takes in [Queues], in [Options.AccessChanged] and in a deletion's closeQueue.
//  5. The state lock, only to read or write memory. It has stripes so that readers do not contend, and must not be
//     taken twice. No pattern is evaluated and no password is hashed under it. A Sequencer's lock is at this level too.
//
// Apply runs on the log's goroutine, and never takes the mutation mutex, whose holder may be waiting for it. Queues and
// AccessChanged are called for one entry at a time: on a lone node by one of its planners, and in a cluster by Apply.
// No other lock is taken together with hashQueue.mu. An Access, a Router and a [Rights] each belong to one goroutine at a time.
package catalog
