package definitions

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A policy in a file must govern the queues that it governed where the file was exported (see catalog.Reach). For RabbitMQ's
// exports, its version says which those were. usagi's exports spell out the reach of each policy whose keys alone would imply
// another, in fields that RabbitMQ ignores.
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

// statedReach sets the reach that an entry spells out on the policy, if any, that was just read from it.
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

// implyReach works out the reach of the file's policies, which it must be given in their order. If the file names no broker,
// they are left as if they had been set one by one.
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

// ReachFields returns the fields that spell out a policy's reach in its entry. There are none if the policy's keys imply it.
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
