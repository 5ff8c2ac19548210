// Package catalog is the state machine of definitions: vhosts, users, permissions, policies,
// limits, exchanges, queues, bindings and shovels. It authorises requests and routes messages, but holds none and does no I/O.
//
// An operation validates its request and plans a list of changes. The durable ones go to the Log
// as one atomic batch and take effect when the log hands them to Apply, as they do in a replay;
// nothing else changes durable state. The others are applied straight after. Whatever depends on
// non-durable state, such as whether an auto-delete exchange has lost its last binding, is decided
// by the plan, so that Apply gives the same durable state on every run. A binding is durable when
// both of its ends are. The records are described in records.go.
//
// An administrator adds anything, from one user to a whole site, through [Catalog.Define].
//
// An x-delayed-message exchange owns a hidden queue, which is created and dropped with it. The
// Router sends a message there in place of routing it on, for as long as its Delay is positive.
//
// A topic is an exchange and the streams that are bound to it (topic.go).
//
// In a cluster every change is logged, and has its effects where it is applied (shared.go).
//
// Two locks guard a Catalog. The mutation mutex is held from a plan to its last effect, and so
// across a disk sync; a request that changes nothing does not take it, unless it redeclares a queue
// that is being deleted. The state lock is held only to read or write memory, and has stripes so
// that readers do not contend. No pattern is evaluated under the state lock.
//
// A refused request gives a *refusal.Error and changes nothing. Any other error is the Log's.
package catalog
