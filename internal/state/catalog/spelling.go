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
	// longStem is the length from which a name is still recognisable after two slips, not just one.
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
func (q *Queue) Misspellings() []Misspelling { return queueVocabulary.slips(q.Arguments) }

// Misspellings lists the exchange's arguments that look misspelt.
func (x ExchangeSpec) Misspellings() []Misspelling { return exchangeVocabulary.slips(x.Arguments) }

func (v vocabulary) slips(arguments fieldtable.Table) (found []Misspelling) {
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

func (c *Catalog) warnOfSlips(subject resource, slips []Misspelling) {
	var unknown, likely []string
	for _, slip := range slips {
		unknown, likely = append(unknown, slip.Given), append(likely, slip.Meant)
	}
	if len(slips) > 0 {
		c.logger.Warn("an unknown argument has no effect, and may be misspelt", "vhost", subject.vhost, subject.kind, subject.name,
			"argument", strings.Join(unknown, ", "), "likely", strings.Join(likely, ", "))
	}
}

// ExchangeLike gives the exchange that a name may be a slip for, if there is one.
func (c *Catalog) ExchangeLike(vhostName, name string) string {
	var known vocabulary
	c.inVhost(vhostName, func(v *vhost) { known = slices.Collect(maps.Keys(v.exchanges)) })
	slices.Sort(known)
	return known.correct(name)
}

// correct gives the known name that an unknown one is near to, if there is one.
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
		if slips := levenshtein.ComputeDistance(given, wanted); slips <= allowed && slips < fewest {
			nearest, fewest = known, slips
		}
	}
	return nearest
}

// stem takes away the differences that are habits rather than slips: case, underscores and the x-.
func stem(name string) string {
	return strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "x-")
}
