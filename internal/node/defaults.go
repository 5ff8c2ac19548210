package node

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// vhostDefaults puts the settings in the catalog's terms, each kind in the order of its names.
func vhostDefaults(settings config.VhostDefaults) (d catalog.VhostDefaults) {
	for _, name := range slices.Sorted(maps.Keys(settings.Users)) {
		u := settings.Users[name]
		d.Users = append(d.Users, catalog.ForVhosts[catalog.DefaultUser]{Pattern: u.VhostPattern, Default: catalog.DefaultUser{
			Name: name, Password: u.Password, Tags: u.Tags, Permissions: catalog.Permissions{Configure: u.Configure, Write: u.Write, Read: u.Read},
		}})
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Policies)) {
		p := settings.Policies[name]
		policy := catalog.Policy{Name: name, Pattern: p.QueuePattern, ApplyTo: p.ApplyTo, Operator: true}
		for _, key := range slices.Sorted(maps.Keys(p.Definition)) {
			policy.Definition = policy.Definition.With(key, fieldtable.Int64(p.Definition[key]))
		}
		d.Policies = append(d.Policies, catalog.ForVhosts[catalog.Policy]{Pattern: p.VhostPattern, Default: policy})
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Limits)) {
		l := settings.Limits[name]
		d.Limits = append(d.Limits, catalog.ForVhosts[catalog.Limits]{Pattern: l.VhostPattern, Default: l.Limits})
	}
	return d
}
