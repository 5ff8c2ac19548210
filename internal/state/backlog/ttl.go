package backlog

import "slices"

// A PastTTL is the time to live, which may be Unlimited, that a queue had until a policy changed it.
type PastTTL struct{ Until, TTL int64 }

// PastTTLs are in order of time. A message arrived under the first whose Until is after its own time, so nothing
// need be kept for each message, and its time to live goes wherever it does.
type PastTTLs []PastTTL

// maxPastTTLs bounds the list, since the catalog, which keeps it, does not know which messages still wait.
const maxPastTTLs = 32

// TTLOf is the time to live that the queue gives a message which arrived at a time: the longer of the one in force
// then and the one in force now. A change does not bring back a message that had expired before it.
func (s *Settings) TTLOf(arrived int64) int64 {
	first := slices.IndexFunc(s.PastTTLs, func(past PastTTL) bool { return arrived < past.Until })
	if first < 0 {
		return s.MessageTTL
	}
	original := s.PastTTLs[first].TTL
	for _, past := range s.PastTTLs[first:] {
		if ttl := longer(original, past.TTL); ttl != Unlimited && arrived+ttl+1 < past.Until {
			return ttl
		}
	}
	return longer(original, s.MessageTTL)
}

// End is the earliest time of arrival to which none of them applies.
func (p PastTTLs) End() int64 {
	if len(p) == 0 {
		return 0
	}
	return p[len(p)-1].Until
}

// With returns a copy with one more time to live, which ends now. If the list is full, the entry whose messages expire
// first is merged into the next, in a way that shortens no message's life.
func (p PastTTLs) With(ttl, now int64) PastTTLs {
	p = append(slices.Clone(p), PastTTL{Until: max(now, p.End()) + 1, TTL: ttl})
	if len(p) <= maxPastTTLs {
		return p
	}
	first := 0
	for i, past := range p[:len(p)-1] {
		if past.TTL != Unlimited && (p[first].TTL == Unlimited || past.Until+past.TTL < p[first].Until+p[first].TTL) {
			first = i
		}
	}
	p[first+1].TTL = longer(p[first].TTL, p[first+1].TTL)
	return slices.Delete(p, first, first+1)
}

func longer(a, b int64) int64 {
	if a == Unlimited || b == Unlimited {
		return Unlimited
	}
	return max(a, b)
}
