package routing

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// topic matches keys of words between dots against patterns, in which the word * stands for one
// word and # for any number. The empty key has no words, but an empty word is a word.
//
// The patterns form a trie, which a match walks breadth first, keeping all the nodes that the words
// so far lead to. No node is kept twice, so a match costs at most words × nodes steps where
// backtracking over #.#.#.# would take exponentially many.
type topic[D any] struct {
	root   node[D]
	lastID uint64
}

// node is a pattern's prefix. Every node but the root has a binding at or below it.
type node[D any] struct {
	star, hash *node[D]
	literals   literals[D]
	bound      list[D, D]
	first      [1]D // the list's memory while it has one binding, which saves a match a cache miss
	word       string
	id         uint64
	parent     *node[D]
}

func newTopic[D any]() Matcher[D] { return new(topic[D]) }

func words(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (t *topic[D]) Bind(b *Binding[D]) {
	n := &t.root
	for _, word := range words(b.Key) {
		child := n.child(word)
		if child == nil {
			t.lastID++
			child = &node[D]{word: word, id: t.lastID, parent: n}
			child.bound.values = child.first[:0]
			n.addChild(child)
		}
		n = child
	}
	n.bound.add(b, b.Destination)
	if cap(n.bound.values) > len(n.first) {
		clear(n.first[:])
	}
}

func (t *topic[D]) Unbind(b *Binding[D]) {
	n := &t.root
	for _, word := range words(b.Key) {
		n = n.child(word)
	}
	n.bound.remove(b)
	for ; n.parent != nil && n.unused(); n = n.parent {
		n.parent.removeChild(n)
	}
}

func (t *topic[D]) Match(found []D, key []byte, _ fieldtable.Table, s *Scratch[D]) []D {
	s.next, s.hashes = append(s.next[:0], &t.root), s.hashes[:0]
	s.entered.Reset()
	s.enterHashes()
	for start := 0; start <= len(key) && len(key) > 0; {
		word, t := firstWord(key[start:])
		s.reached, s.next = s.next, s.reached[:0]
		s.step(s.reached, word, t)
		if len(s.hashes) > 0 {
			s.step(s.hashes, word, t)
		}
		s.enterHashes()
		start += len(word) + 1
	}
	return collect(collect(found, s.next), s.hashes)
}

// step adds to s.next the children of nodes that match exactly this word.
func (s *Scratch[D]) step(nodes []*node[D], word []byte, t tag) {
	for _, n := range nodes {
		if n.star != nil {
			s.next = append(s.next, n.star)
		}
		if child := n.literals.find(word, t); child != nil {
			s.next = append(s.next, child)
		}
	}
}

// enterHashes follows each # after the nodes in s.next, since a # may stand for no word at all.
// These are the only nodes that could be kept twice: any other is reached from its one parent.
func (s *Scratch[D]) enterHashes() {
	for _, n := range s.next {
		for n = n.hash; n != nil && s.entered.Add(n.id); n = n.hash {
			s.hashes = append(s.hashes, n)
		}
	}
}

func collect[D any](found []D, nodes []*node[D]) []D {
	for _, n := range nodes {
		if !n.bound.empty() {
			found = append(found, n.bound.values...)
		}
	}
	return found
}

// child finds the child for a word of a pattern.
func (n *node[D]) child(word string) *node[D] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.literals.find(firstWord([]byte(word)))
}

func (n *node[D]) addChild(child *node[D]) {
	switch child.word {
	case "*":
		n.star = child
	case "#":
		n.hash = child
	default:
		n.literals.add(child)
	}
}

func (n *node[D]) removeChild(child *node[D]) {
	switch child {
	case n.star:
		n.star = nil
	case n.hash:
		n.hash = nil
	default:
		n.literals.remove(child)
	}
}

func (n *node[D]) unused() bool {
	return n.bound.empty() && n.star == nil && n.hash == nil && n.literals.count == 0
}
