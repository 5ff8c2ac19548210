package route

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/usagi-mq/usagi/internal/wire"
)

// Miss says why a binding does not match a message. It only describes: the matchers decide.
type Miss struct {
	// Word and BindingWord count from 1 the words at which the message's key and the binding's part.
	// They are zero if keys play no part.
	Word, BindingWord int
	// Distance orders the misses of one message. A wholly different word or header costs wrongWord.
	Distance int
	Reason   string
}

const (
	slip      = 50  // the least that a wrong word costs, however alike
	strayWord = 120 // one too many, or too few
	wrongWord = 150
)

// MissByName is the miss of the default exchange, which takes a key for the name of a queue.
func MissByName(queue, key string) Miss { return alignWords(queue, key, false) }

func missDirect(bound string, _ wire.Table, key string, _ wire.Table) Miss {
	miss := alignWords(bound, key, false)
	if strings.ContainsAny(bound, "*#") && alignWords(bound, key, true).Distance == 0 {
		miss.Distance, miss.Reason = 1, miss.Reason+"; only a topic exchange takes * and # for wildcards"
	}
	return miss
}

func missTopic(bound string, _ wire.Table, key string, _ wire.Table) Miss {
	miss := alignWords(bound, key, true)
	if pattern := words(bound); miss.BindingWord > 0 && miss.BindingWord <= len(pattern) {
		if word := pattern[miss.BindingWord-1]; len(word) > 1 && strings.ContainsAny(word, "*#") {
			miss.Reason += "; * and # are wildcards only as whole words"
		}
	}
	return miss
}

// An alignment is the cheapest way to turn a key into one that a pattern matches.
type alignment struct {
	key, pattern []string
	wildcards    bool
	costs        []int // of what is left from each pair of words on
}

func (a *alignment) cost(i, j int) *int { return &a.costs[i*(len(a.pattern)+1)+j] }

// An edit moves on in the key, in the pattern or in both.
type edit struct{ key, pattern, cost int }

// best picks the edit at a pair of words. Of equals it prefers a free one, so that a miss is
// reported as late as it can be.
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
	return slip + (wrongWord-slip)*levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))/max(len(a), len(b))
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
		e, total := a.best(i, j)
		if e.cost > 0 {
			return Miss{Word: i + 1, BindingWord: j + 1, Distance: total, Reason: a.describe(i, j, e)}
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
	case strings.EqualFold(a.key[i], a.pattern[j]):
		return fmt.Sprintf("word %d is '%s', where '%s' is wanted: case matters", i+1, a.key[i], a.pattern[j])
	}
	return fmt.Sprintf("word %d is '%s', where '%s' is wanted", i+1, a.key[i], a.pattern[j])
}

// missHeaders names the condition that comes closest to holding.
func missHeaders(_ string, arguments wire.Table, _ string, fields wire.Table) Miss {
	r := newRule[struct{}](arguments)
	nearest, sum := Miss{Distance: wrongWord + 1, Reason: "it matches any of its headers, and has none"}, 0
	for _, c := range r.conditions {
		if !c.holds(fields) {
			miss := c.miss(fields)
			if sum += miss.Distance; miss.Distance < nearest.Distance {
				nearest = miss
			}
		}
	}
	if !r.any {
		nearest.Distance = sum
	}
	return nearest
}

func (c condition) miss(fields wire.Table) Miss {
	switch value, present := fields.Get(c.name); {
	case c.name == "BCC":
		return Miss{Distance: wrongWord, Reason: "no binding can match the header 'BCC'"}
	case !present:
		return Miss{Distance: wrongWord, Reason: fmt.Sprintf("the header '%s' is missing", c.name)}
	case value.String() == c.value.String():
		return Miss{Distance: slip, Reason: fmt.Sprintf("the header '%s' has the type %s, where %s is wanted", c.name, value.TypeName(), c.value.TypeName())}
	default:
		return Miss{Distance: strayWord, Reason: fmt.Sprintf("the header '%s' is '%.64s', where '%.64s' is wanted", c.name, value, c.value)}
	}
}
