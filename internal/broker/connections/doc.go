// Package connections lists the clients that are connected to one node, whatever their protocol. It enforces the
// limits on connections and channels, closes those that lose their access, sums their traffic, and remembers who
// published a message. Package inspect joins the lists of a cluster's nodes.
//
// A [Registry] is safe for concurrent use. Under its mutex it may take the catalog's lock for reading, and call a
// [Handle]'s Traffic, but no other method of a Handle. The publishers have a mutex of their own, under which
// nothing else is taken.
package connections
