package route

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/wire"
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
	word       string
	star, hash *node[D]
	// Most nodes have at most one literal child. It is then in only, which spares them a map.
	only     *node[D]
	literals map[string]*node[D]
	id       uint64
	bound    list[D, D]
	parent   *node[D]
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
			n.adopt(child)
		}
		n = child
	}
	n.bound.add(b, b.Destination)
}

func (t *topic[D]) Unbind(b *Binding[D]) {
	n := &t.root
	for _, word := range words(b.Key) {
		n = n.child(word)
	}
	n.bound.remove(b)
	for ; n.parent != nil && n.unused(); n = n.parent {
		n.parent.disown(n)
	}
}

func (t *topic[D]) Match(found []D, key []byte, _ wire.Table, s *Scratch[D]) []D {
	s.next, s.hashes = append(s.next[:0], &t.root), s.hashes[:0]
	s.entered.Reset()
	s.enterHashes()
	for start := 0; start <= len(key) && len(key) > 0; {
		end := start
		for end < len(key) && key[end] != '.' {
			end++
		}
		s.reached, s.next = s.next, s.reached[:0]
		s.step(s.reached, key[start:end])
		s.step(s.hashes, key[start:end])
		s.enterHashes()
		start = end + 1
	}
	return collect(collect(found, s.next), s.hashes)
}

// step adds to s.next the children of nodes that take exactly this word.
func (s *Scratch[D]) step(nodes []*node[D], word []byte) {
	for _, n := range nodes {
		if n.star != nil {
			s.next = append(s.next, n.star)
		}
		if n.only != nil {
			if n.only.word == string(word) {
				s.next = append(s.next, n.only)
			}
		} else if child := n.literals[string(word)]; child != nil {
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
	switch {
	case word == "*":
		return n.star
	case word == "#":
		return n.hash
	case n.only != nil && n.only.word == word:
		return n.only
	}
	return n.literals[word]
}

func (n *node[D]) adopt(child *node[D]) {
	switch {
	case child.word == "*":
		n.star = child
	case child.word == "#":
		n.hash = child
	case n.literals != nil:
		n.literals[child.word] = child
	case n.only != nil:
		n.literals, n.only = map[string]*node[D]{n.only.word: n.only, child.word: child}, nil
	default:
		n.only = child
	}
}

func (n *node[D]) disown(child *node[D]) {
	switch child {
	case n.star:
		n.star = nil
	case n.hash:
		n.hash = nil
	case n.only:
		n.only = nil
	default:
		if delete(n.literals, child.word); len(n.literals) == 0 {
			n.literals = nil
		}
	}
}

func (n *node[D]) unused() bool {
	return n.bound.empty() && n.star == nil && n.hash == nil && n.only == nil && n.literals == nil
}
