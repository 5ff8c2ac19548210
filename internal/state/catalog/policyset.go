package catalog

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// A policySet indexes policies by the prefix that their patterns require of a name. A change then costs the same however many
// there are, and a name is not tried against those that are for other names. The zero value is empty.
type policySet struct {
	named    map[policyName]*policy
	byPrefix map[string]map[*policy]struct{}
}

// A policy and an operator policy may have the same name.
type policyName struct {
	name     string
	operator bool
}

// put replaces any policy of the same name.
func (s *policySet) put(p *policy) {
	if s.named == nil {
		s.named, s.byPrefix = map[policyName]*policy{}, map[string]map[*policy]struct{}{}
	}
	name, prefix := policyName{p.Name, p.Operator}, p.pattern.prefix()
	s.remove(name)
	if s.byPrefix[prefix] == nil {
		s.byPrefix[prefix] = map[*policy]struct{}{}
	}
	s.named[name], s.byPrefix[prefix][p] = p, struct{}{}
}

func (s *policySet) remove(name policyName) {
	p := s.named[name]
	if p == nil {
		return
	}
	prefix := p.pattern.prefix()
	delete(s.named, name)
	delete(s.byPrefix[prefix], p)
	if len(s.byPrefix[prefix]) == 0 {
		delete(s.byPrefix, prefix)
	}
}

// among returns a new set, of the policies with these names.
func (s *policySet) among(revised policyNames) (some policySet) {
	for name := range revised {
		for _, operator := range []bool{false, true} {
			if p := s.named[policyName{name, operator}]; p != nil {
				some.put(p)
			}
		}
	}
	return some
}

// candidates lists, in no order, the policies whose patterns may match a name.
func (s *policySet) candidates(name string) (found []*policy) {
	for length := range len(name) + 1 {
		if filed := s.byPrefix[name[:length]]; filed != nil {
			found = slices.AppendSeq(slices.Grow(found, len(filed)), maps.Keys(filed))
		}
	}
	return found
}

func byPrecedence(a, b *policy) int {
	tieOrder := func(p *policy) int64 { return cmp.Or(p.Reach.TieOrder, math.MaxInt64) }
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(tieOrder(a), tieOrder(b)), strings.Compare(a.Name, b.Name))
}

// count returns the number of operator policies, or of the others.
func (s *policySet) count(operator bool) (n int) {
	for name := range s.named {
		if name.operator == operator {
			n++
		}
	}
	return n
}
