// Package listener is what the doors that hold sockets open have in common: it accepts connections,
// keeps their number within the process's descriptors, and ends them all when the node stops. It also
// says how a peer has come, so that every door judges that alike (peer.go).
//
// A [Acceptor] is safe for concurrent use.
package listener
