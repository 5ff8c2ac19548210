package catalog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// An ImportCheck goes through an import an entry at a time, with the checks of Define, and changes nothing. Each entry is
// checked as if the earlier ones that passed had been committed.
type ImportCheck struct{ stage *stage }

// NewImportCheck begins the check of one file.
func (c *Catalog) NewImportCheck() ImportCheck { return ImportCheck{newStage(c, prepared{})} }

// Try checks one entry of a file. A policy is checked without its unknown keys, which Try removes from d.
func (r ImportCheck) Try(d Definitions) (o apitypes.Objection) {
	for i := range d.Policies {
		p := &d.Policies[i]
		var known fieldtable.Table
		for key, value := range p.Definition.All() {
			if p.checkKey(string(key)) == nil {
				known = known.Append(key, value)
			} else {
				o.UnknownKeys = append(o.UnknownKeys, string(key))
			}
		}
		p.Definition = known
		o.Inert = p.InertKeys()
		if len(p.Definition) == 0 && o.UnknownKeys != nil {
			return o
		}
	}
	for _, x := range d.Exchanges {
		o.Inert = namesWhere(x.Spec.Arguments, func(name string) bool { return !slices.Contains(exchangeVocabulary, name) })
	}
	for _, q := range d.Queues {
		o.Inert = namesWhere(q.Spec.Arguments, func(name string) bool {
			return !slices.ContainsFunc(queueArguments, func(a queueArgument) bool { return a.name == name && a.set != nil })
		})
	}
	c := r.stage.catalog
	_, err := c.validate(d)
	if err == nil {
		c.read(func() { err = r.stage.add(d) })
	}
	if err != nil {
		o.Refusal, o.Inert = err.Error(), nil
	}
	return o
}

func namesWhere(arguments fieldtable.Table, chosen func(name string) bool) (names []string) {
	for name := range arguments.All() {
		if chosen(string(name)) {
			names = append(names, string(name))
		}
	}
	return names
}
