package routing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Miss says why a binding does not match a message. It only describes: the matchers decide.
type Miss struct {
	// Word and BindingWord are the first words, counted from 1, at which the message's key and the binding's differ. They are
	// zero if keys play no part.
	Word, BindingWord int
	Reason            string
}

// These are the costs by which an alignment finds the word at which two keys differ.
const (
	similarWord = 50  // the least that a wrong word costs, however alike
	strayWord   = 120 // one too many, or too few
	wrongWord   = 150
)

// MissByName is the miss of the default exchange, which takes a key for the name of a queue.
func MissByName(queue, key string) Miss { return missKey(queue, key, false) }

func missDirect(bound string, _ fieldtable.Table, key string, _ fieldtable.Table) Miss {
	miss := missKey(bound, key, false)
	if bound != key && alignWords(bound, key, true) == (Miss{}) {
		miss = alignWords(bound, key, false)
		miss.Reason += "; only a topic exchange takes * and # for wildcards"
	}
	return miss
}

func missTopic(bound string, _ fieldtable.Table, key string, _ fieldtable.Table) Miss {
	miss := missKey(bound, key, true)
	partial := func(word string) bool { return len(word) > 1 && strings.ContainsAny(word, "*#") }
	if miss != (Miss{}) && slices.ContainsFunc(words(bound), partial) {
		miss.Reason += "; * and # are wildcards only as whole words"
	}
	return miss
}

// missKey compares word by word, unless the mistake is in where the words begin and end, or in their order.
func missKey(bound, key string, wildcards bool) Miss {
	miss := alignWords(bound, key, wildcards)
	if alignWords(strings.ToLower(bound), strings.ToLower(key), wildcards) == (Miss{}) { // only the case differs, if anything
		return miss
	}
	if structural, found := structuralMiss(bound, key, wildcards); found {
		return structural
	}
	return miss
}

// An alignment is the cheapest way to turn a key into one that a pattern matches.
type alignment struct {
	key, pattern []string
	wildcards    bool
	costs        []int // the least cost from each pair of positions to the end
}

func (a *alignment) cost(i, j int) *int { return &a.costs[i*(len(a.pattern)+1)+j] }

// An edit moves on in the key, in the pattern or in both.
type edit struct{ key, pattern, cost int }

// best picks the edit to make at a pair of positions. Of equals it prefers a free one, so that a miss is reported as late as
// it can be.
func (a *alignment) best(i, j int) (best edit, total int) {
	total = -1
	try := func(e edit) {
		if i+e.key > len(a.key) || j+e.pattern > len(a.pattern) {
			return
		}
		if sum := e.cost + *a.cost(i+e.key, j+e.pattern); total < 0 || sum < total {
			best, total = e, sum
		}
	}
	switch {
	case j == len(a.pattern):
	case a.wildcards && a.pattern[j] == "#":
		try(edit{1, 0, 0})
		try(edit{0, 1, 0})
	case i == len(a.key):
	case a.wildcards && a.pattern[j] == "*" || a.pattern[j] == a.key[i]:
		try(edit{1, 1, 0})
	default:
		try(edit{1, 1, unlikeness(a.key[i], a.pattern[j])})
	}
	try(edit{0, 1, strayWord})
	try(edit{1, 0, strayWord})
	return best, max(total, 0)
}

func unlikeness(a, b string) int {
	return similarWord + (wrongWord-similarWord)*levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))/max(len(a), len(b))
}

func alignWords(pattern, key string, wildcards bool) Miss {
	a := alignment{key: words(key), pattern: words(pattern), wildcards: wildcards}
	a.costs = make([]int, (len(a.key)+1)*(len(a.pattern)+1))
	for i := len(a.key); i >= 0; i-- {
		for j := len(a.pattern); j >= 0; j-- {
			_, *a.cost(i, j) = a.best(i, j)
		}
	}
	for i, j := 0, 0; *a.cost(i, j) > 0; {
		e, _ := a.best(i, j)
		if e.cost > 0 {
			return Miss{Word: i + 1, BindingWord: j + 1, Reason: a.describe(i, j, e)}
		}
		i, j = i+e.key, j+e.pattern
	}
	return Miss{}
}

func (a *alignment) describe(i, j int, e edit) string {
	switch {
	case len(a.key) == 0:
		return fmt.Sprintf("the key is empty, where '%s' is wanted", a.pattern[j])
	case i == len(a.key):
		return fmt.Sprintf("the key ends after word %d, where '%s' is wanted next", i, a.pattern[j])
	case e.pattern == 0:
		return fmt.Sprintf("word %d, '%s', is one too many", i+1, a.key[i])
	case e.key == 0:
		return fmt.Sprintf("'%s' is wanted before word %d, '%s'", a.pattern[j], i+1, a.key[i])
	}
	return fmt.Sprintf("word %d is '%s', where '%s' is wanted%s", i+1, a.key[i], a.pattern[j], remarkOn(a.key[i], a.pattern[j]))
}

func missHeaders(_ string, arguments fieldtable.Table, _ string, fields fieldtable.Table) Miss {
	reason, _ := nearestCondition(arguments, fields)
	return Miss{Reason: reason}
}

// nearestCondition says why the condition that comes closest to holding fails, and how far the whole binding is from matching.
func nearestCondition(arguments, fields fieldtable.Table) (reason string, distance int) {
	r := newRule[struct{}](arguments)
	reason, least, sum := "it matches any of its headers, and has none", MaxDistance+1, 0
	for _, c := range r.conditions {
		if c.holds(fields) {
			continue
		}
		why, distance := c.miss(fields)
		sum += distance
		if distance < least {
			reason, least = why, distance
		}
	}
	if r.any {
		return reason, least
	}
	return reason, sum
}

func (c condition) miss(fields fieldtable.Table) (reason string, distance int) {
	const otherType, otherValue = MaxDistance / 10, MaxDistance * 4 / 5
	switch value, present := fields.Get(c.name); {
	case c.name == "BCC":
		return "no binding can match the header 'BCC'", MaxDistance
	case !present:
		return fmt.Sprintf("the header '%s' is missing", c.name), MaxDistance
	case value.String() == c.value.String():
		return fmt.Sprintf("the header '%s' has the type %s, where %s is wanted", c.name, value.TypeName(), c.value.TypeName()), otherType
	default:
		return fmt.Sprintf("the header '%s' is '%.64s', where '%.64s' is wanted", c.name, value, c.value), otherValue
	}
}
