// Package admin heads the operators' tools, which are its subpackages. They are built on the broker's exported
// methods, and the broker does not know them.
package admin

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/preview"
	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/broker/backup"
)

// PeerCalls are those of all the tools, for the options of a broker in a cluster.
var PeerCalls = slices.Concat(inspect.PeerCalls, preview.PeerCalls, transfer.PeerCalls, backup.PeerCalls)
