// Package listener is what the protocols that hold sockets open have in common: it accepts connections,
// keeps their number within the process's descriptors, and ends them all when the node stops. It also
// describes how a peer has come, so that every protocol judges that alike ([Peer]), tunes TCP ([ListenTCP]), and reads
// the PROXY protocol ([BehindProxy]).
//
// An [Acceptor] is safe for concurrent use. It calls [Connection.Shutdown] under its mutex.
package listener
