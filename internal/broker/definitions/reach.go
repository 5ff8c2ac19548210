package definitions

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A policy in a file is to govern the queues that it governed where the file was exported. RabbitMQ's version says which
// those were. usagi writes it beside each policy whose keys alone would give another answer, in fields that RabbitMQ ignores.
const (
	passesOverField     = "passes_over"
	classicIgnoresField = "classic_ignores"
	tieOrderField       = "tie_order"
	// formatField is missing from the exports of the releases whose policies passed over no queue.
	formatField = "usagi_definitions_format"
	format      = 2
)

// ReachFieldNames are the fields of an entry that spell out a policy's reach.
var ReachFieldNames = []string{passesOverField, classicIgnoresField, tieOrderField}

// statedReach gives the reach that an entry spells out to the policy, if any, that it has just added to a list.
func (e *Entry) statedReach(added []catalog.Policy) {
	if len(added) > 0 && slices.ContainsFunc(ReachFieldNames, e.Has) {
		e.Require(passesOverField)
		added[0].Reach = &catalog.Reach{PassesOver: e.Words(passesOverField), ClassicIgnores: e.Words(classicIgnoresField), TieOrder: e.Int(tieOrderField)}
	}
}

// An exporter is the broker that wrote a file.
type exporter struct {
	file   *Entry
	listed map[string]int64 // how many policies have been read, by vhost
}

func exporterOf(file *Entry) exporter { return exporter{file, map[string]int64{}} }

// implyReach is for the file's policies, in their order. Those of a file that names no broker are left as if set one by one.
func (x exporter) implyReach(policies []catalog.Policy) {
	version := cmp.Or(x.file.unquoted("rabbit_version"), x.file.unquoted("rabbitmq_version"))
	for i := range policies {
		p := &policies[i]
		x.listed[p.Vhost]++
		switch {
		case p.Reach != nil:
		case x.file.Has(formatField):
			p.Reach = p.OwnReach()
		case x.file.Has("usagi_version"):
			p.Reach = new(catalog.Reach)
		case version != "":
			p.Reach = p.ReachOnRabbitMQ(version, x.listed[p.Vhost])
		}
	}
}

// ReachFields gives what spells out a policy's reach in its entry. It is empty if the policy's keys say as much.
func ReachFields(p catalog.Policy) (fields apitypes.PolicyReach) {
	if p.Reach == nil || p.Reach.TieOrder == 0 && len(p.Reach.ClassicIgnores) == 0 && slices.Equal(p.Reach.PassesOver, p.OwnReach().PassesOver) {
		return fields
	}
	fields.PassesOver, fields.TieOrder = append([]string{}, p.Reach.PassesOver...), p.Reach.TieOrder
	if len(p.Reach.ClassicIgnores) > 0 {
		fields.ClassicIgnores = p.Reach.ClassicIgnores
	}
	return fields
}
