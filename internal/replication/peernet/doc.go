// Package peernet carries frames and calls between the nodes of a cluster.
//
// A [Mesh] owns one node's cluster port, its table of peers and every connection to or from them.
// A [Link] is one connection, to a named service; calls share one link for each peer.
//
// It promises that:
//
//   - only holders of the cluster's secret get past the TLS handshake, or can read what follows it,
//     whatever the clocks say;
//   - a link leads to the node that was asked for, in the same cluster. A node of no cluster may
//     only ask to join. Whoever calls from outside the cluster is listed by [Mesh.Callers];
//   - both ends have the same protocolVersion;
//   - frames arrive whole, in order and at most once. Nothing is retried, so a call that fails with
//     [ErrUnreachable] may or may not have been carried out;
//   - a link that has heard nothing for two seconds is closed. A slow receiver is not a silent one:
//     it holds its sender back, which sees that in [Link.Queued] and must set its own bound.
//
// Everything is safe for concurrent use, except that one goroutine receives from a link. A link
// over the network has a reader and a writer goroutine. No lock that another goroutine may want is
// held while waiting for the network, so the package runs in a testing/synctest bubble over simnet.
//
// Mesh.mu guards the tables of peers, services and links. Link.mu guards one link's queues, and callLink.mu the
// calls that wait on one. None of the package's locks is taken while another is held, and none is held
// while a handler, a service or Admit runs.
package peernet
