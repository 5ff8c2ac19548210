// Package shovel runs the shovels that the catalog defines. A shovel is an AMQP client at both of its ends. A local
// end is a connection to this node's own door, as the definer, so no check or feature has a second path.
//
// A message is acknowledged only after the destination has confirmed it and all before it. While the destination
// fails, the source stays connected and its messages are kept: to hand them back would count against their delivery
// limit (forward.go). A stream's offset is stored in the catalog, and never ahead of the confirms (stream.go).
//
// In a cluster the catalog says which node has a shovel. A node publishes only while it holds a lease and its copy
// names it, and begins only once that change is finished, so no two publish at a time (placement.go).
//
// A [Crew] has one goroutine that starts and stops runners and never waits, and one that writes to the catalog. Each
// runner's goroutine owns its connections; its mutex guards only what others read.
package shovel
