package group

import (
	"bytes"
	"cmp"
	"slices"
)

// A TopicID tells a topic from an earlier one of the same name.
type TopicID = [16]byte

// A Topic is what an assignor must know of one.
type Topic struct {
	ID         TopicID
	Partitions int32
}

// Catalog has the topics. It is called under the coordinator's lock.
type Catalog interface {
	// Revision grows with each change to a topic or a permission.
	Revision() uint64
	Topic(name string) (_ Topic, found bool)
}

// A Partition is one of a topic's.
type Partition struct {
	Topic  TopicID
	Number int32
}

func comparePartitions(a, b Partition) int {
	if a.Topic == b.Topic {
		return cmp.Compare(a.Number, b.Number)
	}
	return bytes.Compare(a.Topic[:], b.Topic[:])
}

// partitions are a set, in order. It is never changed in place.
type partitions []Partition

// setOf takes over a list. It keeps nil apart from empty.
func setOf(list []Partition) partitions {
	slices.SortFunc(list, comparePartitions)
	return slices.Compact(list)
}

func (s partitions) has(p Partition) bool {
	_, found := slices.BinarySearchFunc(s, p, comparePartitions)
	return found
}

func (s partitions) without(others partitions) (rest partitions) {
	for _, p := range s {
		if !others.has(p) {
			rest = append(rest, p)
		}
	}
	return rest
}

func (s partitions) overlaps(others partitions) bool { return slices.ContainsFunc(s, others.has) }

// TopicPartitions are some of a topic's. Name is empty if the topic has been deleted.
type TopicPartitions struct {
	ID      TopicID
	Name    string
	Numbers []int32
}

func (s partitions) byTopic(names map[TopicID]string) (topics []TopicPartitions) {
	for i, p := range s {
		if i == 0 || p.Topic != s[i-1].Topic {
			topics = append(topics, TopicPartitions{ID: p.Topic, Name: names[p.Topic]})
		}
		last := &topics[len(topics)-1]
		last.Numbers = append(last.Numbers, p.Number)
	}
	return topics
}
