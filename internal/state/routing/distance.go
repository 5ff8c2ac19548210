package routing

import (
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// This file ranks the bindings that do not match a key, as a person would. It pairs the terms of the two, and weighs what is
// wrong against what they have in common. So billing.# is far from order_created, although one change of a word would make it
// match, and order.created is near.

// MaxDistance is the distance of a binding that has nothing in common with a message.
const MaxDistance = 100_000

// A DistanceFunc measures how far bindings are from matching one message. It is for one goroutine.
type DistanceFunc func(bound string, arguments fieldtable.Table) (distance int)

// The costs of differences and the credits for what is shared, in hundredths of a word.
const (
	wholeTerm        = int(unrelated)
	punctuationCost  = 4
	regroupingCost   = 8
	movedCost        = 15 // on each side, for a term that the other has elsewhere
	movedCredit      = 30
	strayCost        = 80
	singleWordCredit = 10 // for a word that a * matches

	// maxTerms of each side are paired, which bounds the time for a binding.
	maxTerms = 24
)

type score struct{ cost, credit int }

func (s score) plus(other score) score { return score{s.cost + other.cost, s.credit + other.credit} }

// A step consumes some terms of the key, of the pattern or of both.
type step struct {
	key, pattern int
	score
}

// A pairing is the likeliest way in which a key was meant to match a pattern.
type pairing struct {
	key, pattern []term
	differences  []difference // between each two terms
	// nearestToKey and nearestToPattern have each term's least difference from any of the other side's.
	nearestToKey, nearestToPattern []difference
	rest                           []score // the best score from each pair of positions to the end
}

func (p *pairing) at(i, j int) int { return i*(len(p.pattern)+1) + j }

func resized[T any](old []T, length int) []T { return slices.Grow(old[:0], length)[:length] }

// solve finds the best pairing of two lists of terms, by dynamic programming. It reuses the pairing's memory.
func (p *pairing) solve(key, pattern []term) score {
	p.key, p.pattern = key, pattern
	p.differences, p.rest = resized(p.differences, p.at(len(key)+1, 0)), resized(p.rest, p.at(len(key)+1, 0))
	p.nearestToKey, p.nearestToPattern = resized(p.nearestToKey, len(key)), resized(p.nearestToPattern, len(pattern))
	for j := range pattern {
		p.nearestToPattern[j] = unrelated
	}
	for i := range key {
		p.nearestToKey[i] = unrelated
		for j := range pattern {
			d := differenceOf(&key[i], &pattern[j])
			p.differences[p.at(i, j)], p.nearestToKey[i], p.nearestToPattern[j] = d, min(p.nearestToKey[i], d), min(p.nearestToPattern[j], d)
		}
	}
	for i := len(key); i >= 0; i-- {
		for j := len(pattern); j >= 0; j-- {
			_, p.rest[p.at(i, j)] = p.best(i, j)
		}
	}
	return p.rest[0]
}

// best picks the step to take at a pair of positions. Of equals it takes the first that it tries.
func (p *pairing) best(i, j int) (best step, total score) {
	try := func(s step) {
		sum := s.plus(p.rest[p.at(i+s.key, j+s.pattern)])
		if best == (step{}) || sum.cost-sum.credit < total.cost-total.credit {
			best, total = s, sum
		}
	}
	inKey, inPattern := i < len(p.key), j < len(p.pattern)
	if inPattern && p.pattern[j].wildcard == '#' {
		for taken := 1; i+taken <= len(p.key); taken++ {
			try(step{taken, 1, score{cost: p.punctuation(i, j)}})
		}
		try(step{0, 1, score{}})
		return best, total
	}
	switch {
	case !inKey || !inPattern:
	case p.pattern[j].wildcard == '*':
		for taken := 1; i+taken <= len(p.key) && p.key[i+taken-1].word == p.key[i].word; taken++ {
			try(step{taken, 1, score{p.punctuation(i, j), singleWordCredit}})
		}
	default:
		d := int(p.differences[p.at(i, j)])
		try(step{1, 1, score{d + p.punctuation(i, j), wholeTerm - d}})
		if ofKey, ofPattern := regrouped(p.key[i:], p.pattern[j:]); ofKey > 0 {
			try(step{ofKey, ofPattern, score{regroupingCost + p.punctuation(i, j), wholeTerm * max(ofKey, ofPattern)}})
		}
	}
	if inPattern && p.pattern[j].wildcard == '*' {
		try(step{0, 1, score{cost: strayCost / 2}})
	} else if inPattern {
		try(step{0, 1, stray(p.nearestToPattern[j])})
	}
	if inKey {
		try(step{1, 0, stray(p.nearestToKey[i])})
	}
	return best, total
}

// stray scores a term that has no partner at its position.
func stray(nearest difference) score {
	if nearest <= oneTypo {
		return score{movedCost + int(nearest), movedCredit}
	}
	return score{cost: strayCost}
}

// punctuation is the cost of a difference in the punctuation before two terms. A first term is compared only with a first.
func (p *pairing) punctuation(i, j int) int {
	if (i == 0) != (j == 0) || p.key[i].before == p.pattern[j].before {
		return 0
	}
	return punctuationCost
}

// abridge cuts two long lists of terms down to where they differ, and says how many equal terms it cut off.
func abridge(key, pattern []term) (_, _ []term, shared int) {
	same := func(a, b *term) bool { return a.text == b.text && a.before == b.before }
	long := func() bool { return max(len(key), len(pattern)) > maxTerms && min(len(key), len(pattern)) > 0 }
	for long() && same(&key[0], &pattern[0]) {
		key, pattern, shared = key[1:], pattern[1:], shared+1
	}
	for long() && same(&key[len(key)-1], &pattern[len(pattern)-1]) {
		key, pattern, shared = key[:len(key)-1], pattern[:len(pattern)-1], shared+1
	}
	return endsOf(key), endsOf(pattern), shared
}

func endsOf(terms []term) []term {
	if len(terms) <= maxTerms {
		return terms
	}
	return slices.Concat(terms[:maxTerms/2], terms[len(terms)-maxTerms/2:])
}

func newKeyDistance(text string, wildcards bool) DistanceFunc {
	var key, pattern phrase
	var p pairing
	key.read(text, false)
	return func(bound string, _ fieldtable.Table) int {
		pattern.read(bound, wildcards)
		ofKey, ofPattern, shared := abridge(key.terms, pattern.terms)
		s := p.solve(ofKey, ofPattern).plus(score{credit: shared * wholeTerm})
		if key.after != pattern.after && !strings.HasSuffix(bound, "#") {
			s.cost += punctuationCost
		}
		return MaxDistance * s.cost / max(s.cost+s.credit, 1)
	}
}

// DistanceByName is for the default exchange, whose bindings are the names of the queues.
func DistanceByName(key string) DistanceFunc { return newKeyDistance(key, false) }

// keyDistance is for topic exchanges, and for direct ones too, where a binding with a wildcard was surely meant as a pattern.
func keyDistance(key string, _ fieldtable.Table) DistanceFunc { return newKeyDistance(key, true) }

func headersDistance(_ string, fields fieldtable.Table) DistanceFunc {
	return func(_ string, arguments fieldtable.Table) int {
		_, distance := nearestCondition(arguments, fields)
		return distance
	}
}
