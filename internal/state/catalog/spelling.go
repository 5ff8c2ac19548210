package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

const (
	// maxSpellChecked is how many of a declare's arguments are looked at, which bounds both the work
	// and the warning.
	maxSpellChecked = 128
	// longStem is the length from which a name is still recognisable after two typos, not just one.
	longStem = 8
)

// vocabulary is the names of the arguments that a queue, or an exchange, acts on.
type vocabulary []string

var (
	exchangeVocabulary = append(vocabulary{alternateExchange}, routing.Arguments...)
	queueVocabulary    = func() (names vocabulary) {
		for _, a := range queueArguments {
			names = append(names, a.name)
		}
		return names
	}()
)

// A Misspelling is an argument that has no effect, and the one that was probably meant. Clients expect an
// unknown argument to be accepted, so no error tells a user that a limit is not in force.
type Misspelling struct{ Given, Meant string }

// Misspellings lists the queue's arguments that look misspelt.
func (q *Queue) Misspellings() []Misspelling { return queueVocabulary.misspellings(q.Arguments) }

// Misspellings lists the exchange's arguments that look misspelt.
func (x ExchangeSpec) Misspellings() []Misspelling {
	return exchangeVocabulary.misspellings(x.Arguments)
}

func (v vocabulary) misspellings(arguments fieldtable.Table) (found []Misspelling) {
	checked := 0
	for name := range arguments.All() {
		checked++
		if checked > maxSpellChecked {
			break
		}
		if meant := v.correct(string(name)); meant != "" {
			found = append(found, Misspelling{string(name), meant})
		}
	}
	return found
}

func (c *Catalog) warnOfMisspellings(subject resource, found []Misspelling) {
	var unknown, likely []string
	for _, m := range found {
		unknown, likely = append(unknown, m.Given), append(likely, m.Meant)
	}
	if len(found) > 0 {
		c.logger.Warn("an unknown argument has no effect, and may be misspelt", "vhost", subject.vhost, subject.kind, subject.name,
			"argument", strings.Join(unknown, ", "), "likely", strings.Join(likely, ", "))
	}
}

// ExchangeLike returns the exchange that a name may be a misspelling of, if there is one.
func (c *Catalog) ExchangeLike(vhostName, name string) string {
	var known vocabulary
	c.inVhost(vhostName, func(v *vhost) { known = slices.Collect(maps.Keys(v.exchanges)) })
	slices.Sort(known)
	return known.correct(name)
}

// correct returns the known name that an unknown one is near to, if there is one.
func (v vocabulary) correct(name string) (nearest string) {
	if slices.Contains(v, name) {
		return ""
	}
	given, fewest := stem(name), len(name)
	for _, known := range v {
		wanted, allowed := stem(known), 1
		if len(wanted) >= longStem {
			allowed = 2
		}
		if max(len(given)-len(wanted), len(wanted)-len(given)) > allowed {
			continue
		}
		if typos := levenshtein.ComputeDistance(given, wanted); typos <= allowed && typos < fewest {
			nearest, fewest = known, typos
		}
	}
	return nearest
}

// stem removes the differences that are habits rather than typos: case, underscores and the x-.
func stem(name string) string {
	return strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "x-")
}
