package httpapi

import "slices"

// items are the entries of a list. An entry is described only when it is needed, and only in the members that are
// needed, so that sorting ten thousand queues by one statistic does not cost all of their statistics.
type items struct {
	count int
	// describer returns a function that describes an entry in at least those columns. Each result is valid until the next call.
	describer func(columns) func(index int) any
}

// itemsOf is for entries that are already described.
func itemsOf[T any](list []T) items {
	return items{len(list), func(columns) func(int) any {
		return func(i int) any { return &list[i] }
	}}
}

// describeEach is for entries that are described on demand. describe fills in a zero T, and returns what is to be
// sent: all of that, or one of its embedded structs.
func describeEach[S, T any](sources []S, describe func(source S, info *T, want wanted) any) items {
	return items{len(sources), func(c columns) func(int) any {
		var info, zero T
		want := c.addressesIn(&info)
		return func(i int) any {
			info = zero
			return describe(sources[i], &info, want)
		}
	}}
}

// wanted has the addresses of the fields that must be filled in. If it is nil, all must. The others may be skipped,
// which is worth doing for any that allocates or takes a lock.
type wanted []any

// has says whether any of the fields is wanted, whole or in part. They must be fields with a json tag.
func (w wanted) has(fields ...any) bool {
	for _, field := range fields {
		if slices.Contains(w, field) {
			return true
		}
	}
	return w == nil
}
