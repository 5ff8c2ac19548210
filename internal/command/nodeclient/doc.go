// Package nodeclient finds a node and talks to it, for the commands. It reaches the local one through the socket in its
// data directory, and any other at the URL of its HTTP API. AMQP is tunnelled through that same API, so that every
// command needs one address and one login.
//
// No error holds the password of a URL. An API is safe for concurrent use.
package nodeclient
