package cluster

import (
	"github.com/usagi-mq/usagi/internal/record"
	"github.com/usagi-mq/usagi/internal/refusal"
)

// Nodes are upgraded one at a time, so releases meet. A record that an older one cannot apply would stop it, and one
// that it applies otherwise would part its replica from the rest. So a node says which records it knows, and whatever
// writes the newer ones asks first. It says so in a fact, since a leader of any release passes those on.
const (
	recordsFact = "cluster.records"
	// knownRecords are the first release's, with those of shovels and of streams that are loaded.
	knownRecords = "2"
	// firstShovelKind follows the last kind of record in the first release's catalog.
	firstShovelKind record.Kind = 29
)

// CheckUpgraded refuses a feature that the first release lacks while some member is known to run that.
func (n *Node) CheckUpgraded(feature string) error {
	return n.Layout().checkUpgraded(n.View(), feature)
}

func (l *Layout) checkUpgraded(seen View, feature string) error {
	for _, m := range l.Members {
		if s, known := seen[m.ID]; known && s.Facts[recordsFact] == "" {
			return refusal.New(refusal.Precondition, "node '%s' has an older release of usagi, without %s: upgrade it first", m.Name, feature)
		}
	}
	return nil
}

// checkKnown refuses a change of the catalog that would stop the older members. Once there is a shovel they have
// stopped already, and must not hold it up.
func (n *Node) checkKnown(batch []byte) error {
	older := n.CheckUpgraded("shovels")
	if older == nil || len(n.catalog.Shovels()) > 0 {
		return nil
	}
	return record.Each(batch, func(kind record.Kind, _ *record.Reader) error {
		if kind >= firstShovelKind {
			return older
		}
		return nil
	})
}
