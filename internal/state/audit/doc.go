// Package audit is the trail of who did what: its entries, and the bounded store that the catalog keeps them in.
//
// The trail is part of the catalog's state, and an entry about a change is committed together with that change. So it survives a
// crash, is the same on every node, and is in every backup. Each [Kind] of entry has room of its own, so a flood of one costs the
// others nothing. Within a kind, it is the flood that makes room (room.go).
//
// The package does no I/O and has no lock. The catalog's state lock guards its [Trail].
package audit
