package membership

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/record"
)

// Nodes are upgraded one at a time, so releases meet. A record that an older one cannot apply would stop it, and one
// that it applies otherwise would part its replica from the rest. So a node says which records it knows, and whatever
// writes the newer ones asks first. It says so in a fact, since a leader of any release passes those on.
const (
	recordsFact = "cluster.records"
	// knownRecords rises with each release that has records or frames which the one before cannot take.
	knownRecords = 3
	// firstNewKind follows the last kind of record in the previous release's catalog.
	firstNewKind record.Kind = 32
)

// CheckUpgraded refuses a feature that the previous release lacks while some member is known to run that.
func (n *Node) CheckUpgraded(feature string) error {
	seen := n.View()
	for _, m := range n.Layout().Members {
		s, known := seen[m.ID]
		records, _ := strconv.Atoi(s.Facts[recordsFact])
		if known && records < knownRecords {
			return refusal.New(refusal.Precondition, "node '%s' has an older release of usagi, without %s: upgrade it first", m.Name, feature)
		}
	}
	return nil
}

// checkKnown refuses a change of the catalog that would stop the older members.
func (n *Node) checkKnown(batch []byte) error {
	return record.Each(batch, func(kind record.Kind, _ *record.Reader) error {
		if kind >= firstNewKind {
			return n.CheckUpgraded("this kind of definition")
		}
		return nil
	})
}
