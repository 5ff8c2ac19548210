package catalog

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/usagi-mq/usagi/internal/route"
	"github.com/usagi-mq/usagi/internal/wire"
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
	exchangeVocabulary = append(vocabulary{alternateExchange}, route.Arguments...)
	queueVocabulary    = func() (names vocabulary) {
		for _, a := range queueArguments {
			names = append(names, a.name)
		}
		return names
	}()
)

// warnOfNearMisses logs the arguments that look like slips. Clients expect an unknown argument to
// be accepted, so nothing else would tell a user that a limit is not in force.
func (c *Catalog) warnOfNearMisses(subject resource, arguments wire.Table, known vocabulary) {
	var unknown, likely []string
	checked := 0
	for name := range arguments.All() {
		if checked++; checked > maxSpellChecked {
			break
		}
		if meant := known.correct(string(name)); meant != "" {
			unknown, likely = append(unknown, string(name)), append(likely, meant)
		}
	}
	if len(unknown) > 0 {
		c.logger.Warn("an unknown argument has no effect, and may be misspelt", "vhost", subject.vhost, subject.kind, subject.name,
			"argument", strings.Join(unknown, ", "), "likely", strings.Join(likely, ", "))
	}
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
