// Package shovel runs the shovels that the catalog defines. A shovel is an AMQP client at both of its endpoints. A
// local endpoint is a connection to this node's own AMQP server, as the user who defined the shovel, so no check or
// feature has a second path.
//
// A message is forwarded with its properties unchanged (message.go). It is acknowledged only after the destination has
// confirmed it and all before it. While the destination fails, the source stays connected and its messages are held in
// memory (forward.go). Requeueing costs nothing at a usagi. RabbitMQ counts it against a delivery limit, so there the
// shovel requeues as little as it can (window.go), and spools to a local queue what it would have to requeue
// (spool.go). A stream's offset is stored in the catalog, and never ahead of the confirms (stream.go).
//
// In a cluster the catalog assigns each shovel to a node. A node publishes only while it holds a lease and its copy of
// the catalog names it, and begins only once that change has propagated, so no two nodes publish at a time
// (placement.go).
//
// A [Supervisor] has one goroutine that starts and stops runners and never blocks, and one that writes to the catalog.
// Supervisor.mu guards its entries, and is taken before runner.mu. Each runner's goroutine owns its connections, whose
// own goroutines only read, write or tick. runner.mu guards only what other goroutines read.
package shovel
