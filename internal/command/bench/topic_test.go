package bench

import (
	"slices"
	"strings"
	"testing"
)

func matches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return matches(pattern[1:], key) || len(key) > 0 && matches(pattern, key[1:])
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && matches(pattern[1:], key[1:])
	}
}

func TestTopicHasItsStatedSize(t *testing.T) {
	objects := topicTopology(topicBindings)
	patterns := map[string]bool{}
	for _, b := range objects.bindings {
		if strings.ContainsAny(b.pattern, "*#") {
			patterns[b.pattern] = true
		}
	}
	keys := slices.Compact(slices.Sorted(slices.Values(objects.keys)))
	if len(patterns) != 10_000 || len(objects.queues) != 100 || len(keys) != 100_000 {
		t.Errorf("%d wildcard patterns, %d queues and %d keys", len(patterns), len(objects.queues), len(keys))
	}
}

func TestTopicExpectsWhatAMatcherFinds(t *testing.T) {
	for _, bindings := range []int{1, 150, topicBindings} {
		objects := topicTopology(bindings)
		var patterns [][]string
		for _, b := range objects.bindings {
			patterns = append(patterns, strings.Split(b.pattern, "."))
		}
		// The keys are shuffled, so the first are a fair sample.
		for index, key := range objects.keys[:min(200, len(objects.keys))] {
			words, found := strings.Split(key, "."), map[int]bool{}
			for i, pattern := range patterns {
				if matches(pattern, words) {
					found[objects.bindings[i].queue] = true
				}
			}
			if len(found) == 0 {
				t.Fatalf("key %s leads nowhere", key)
			}
			for queue, keyIndexes := range objects.keyIndexes {
				if _, expected := slices.BinarySearch(keyIndexes, uint64(index)); expected != found[queue] {
					t.Fatalf("key %s, queue %d: expected %v, but the matcher says %v", key, queue, expected, found[queue])
				}
			}
		}
	}
}
