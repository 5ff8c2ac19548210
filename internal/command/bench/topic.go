package bench

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// The keys of the topic scenario are the numbers below 100,000, a word for each digit: 31415 is
// a3.b1.c4.d1.e5. A word fits only its own place, so a pattern matches exactly the keys that differ
// in its wild digits. That yields the expected routes by arithmetic, with no matcher to share a
// mistake with the broker's.
const (
	keyDigits     = 5
	topicKeys     = 100_000
	topicBindings = 10_000
	topicQueues   = 100
)

// A wildcard stands for a run of digits, whose lowest has the value place, in the key example.
type wildcard struct {
	symbol  string
	example int // with zero in the wild digits
	place   int
	digits  int
}

// topicWildcards covers every key once, and 9,000 of them twice.
func topicWildcards() []wildcard {
	var all []wildcard
	for key := range topicKeys {
		first := key / 10_000
		place := []int{1, 10, 100, 1000}[first%4]
		switch {
		case first < 9 && key/place%10 == 0:
			all = append(all, wildcard{"*", key, place, 1}) // a3.*.c4.d1.e5, 9,000 of them
		case first == 9 && key%100 == 0:
			all = append(all, wildcard{"#", key, 1, 2}) // a9.b1.c4.#, 100 of them
		}
		if key < 900*11 && key%11 == 0 {
			all = append(all, wildcard{"*", key, 10_000, 1}) // *.b1.c4.d1.e5, 900 of them
		}
	}
	return all
}

func keyWords(key int) []string {
	words := make([]string, keyDigits)
	for i := range words {
		words[keyDigits-1-i] = string([]byte{byte('e' - i), byte('0' + key%10)})
		key /= 10
	}
	return words
}

func (w wildcard) pattern() string {
	end := keyDigits + 1 - len(strconv.Itoa(w.place))
	return strings.Join(slices.Replace(keyWords(w.example), end-w.digits, end, w.symbol), ".")
}

func (w wildcard) keys() []int {
	keys := make([]int, []int{1, 10, 100}[w.digits])
	for i := range keys {
		keys[i] = w.example + i*w.place
	}
	return keys
}

// topicTopology spreads the bindings over the queues, and orders the keys, at random but the same way
// every time. With fewer bindings than all, keys that would lead nowhere are left out.
func topicTopology(bindings int) *topology {
	t := newTopology(transientQueue, "topic", topicQueues)
	random := rand.New(rand.NewPCG(1, 1))
	wildcards := topicWildcards()
	queuesOf := make([][]int, topicKeys)
	for i, pick := range random.Perm(len(wildcards))[:bindings] {
		queue := i % topicQueues
		t.bindings = append(t.bindings, binding{queue, wildcards[pick].pattern()})
		for _, key := range wildcards[pick].keys() {
			if !slices.Contains(queuesOf[key], queue) {
				queuesOf[key] = append(queuesOf[key], queue)
			}
		}
	}
	for _, key := range random.Perm(topicKeys) {
		if len(queuesOf[key]) == 0 {
			continue
		}
		for _, queue := range queuesOf[key] {
			t.keyIndexes[queue] = append(t.keyIndexes[queue], uint64(len(t.keys)))
		}
		t.keys = append(t.keys, strings.Join(keyWords(key), "."))
	}
	return t
}
