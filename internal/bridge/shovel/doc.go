// Package shovel runs the shovels that the catalog defines. A shovel is an AMQP client at both of its ends. A local
// end is a connection to this node's own door, as the definer, so no check or feature has a second path.
//
// A message goes on with its properties as they came (message.go). It is acknowledged only after the destination has
// confirmed it and all before it. While the destination fails, the source stays connected and its messages are held
// (forward.go). What does go back costs nothing at a usagi, and as little as can be at a RabbitMQ, which counts it against
// a delivery limit (window.go). What it holds of a RabbitMQ's when it stops in order, and one that is refused again after going
// back, is put on disk here, and acknowledged then (kept.go).
// A stream's offset is stored in the catalog, and never ahead of the confirms (stream.go).
//
// In a cluster the catalog says which node has a shovel. A node publishes only while it holds a lease and its copy
// names it, and begins only once that change is finished, so no two publish at a time (placement.go).
//
// A [Crew] has one goroutine that starts and stops runners and never waits, and one that writes to the catalog. Each
// runner's goroutine owns its connections, whose own goroutines only read, write or tick; its mutex guards only what others read.
package shovel
