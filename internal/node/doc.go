// Package node puts one node together from its settings: the broker, the protocols' servers, their listeners and
// certificates, and the log. It takes them apart in the order that loses nothing.
//
// Whatever can be wrong with the settings' files is found before the data directory is touched, and
// no client is served until every listener is open.
//
// A Node is safe for concurrent use. One goroutine of its own watches the certificates and stops it.
package node
