package httpapi

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

func sectionOf(partition int32, from, to uint64, offsets ...uint64) string {
	s := kafkabatch.Section{Topic: "t", Origin: "o", Partition: partition, From: from, To: to}
	for _, offset := range offsets {
		s.Batches = kafkabatch.AppendSingle(s.Batches, offset, 1, nil, []byte("v"))
	}
	return string(s.AppendTo(nil))
}

func TestASectionIsTakenOnlyWhereTheLastOneEnded(t *testing.T) {
	s := start(t)
	s.prepare(`POST usagi/topics/%2F/t {"partitions":1}`)
	const post = "POST usagi/kafka-copy/%2F/records "
	for range 2 {
		s.call(post + sectionOf(0, 0, 9, 2, 5)).has(`[{"copied_below":9,"first_offset":0,"end_offset":9}]`)
	}
	s.call(post + sectionOf(0, 10, 11, 10) + sectionOf(1, 0, 1, 0)).has(`[{"copied_below":9},{"missing":true}]`)
	s.call(post + sectionOf(0, 9, 20, 9, 12, 11)).has(`[{"copied_below":13,"refusal":"the batch at offset 11 overlaps another, or lies outside its section"}]`)
	s.call(post + sectionOf(0, 13, 1<<50)).has(`[{"copied_below":13}]`)
	s.call(post + sectionOf(0, 13, 1<<33+1, 1<<33)).has(`[{"copied_below":8589934593,"end_offset":8589934593}]`)
	s.call(post + sectionOf(0, 0, 1<<62)).is(400).says("not from 0 to 2^61")
	s.call(post + sectionOf(0, 0, 1, 0)[:40]).is(400).says("section 1 is cut short")
	s.call("GET usagi/queues/%2F/t-0/messages").has(`{"messages":[{"offset":2},{"offset":5},{"offset":9},{"offset":12},{"offset":8589934592}]}`)
	s.call(`POST usagi/kafka-copy/%2F/positions {"topic":"t","origin":"o","positions":[{"group":"\u0000g"},{"group":"g","partition":-1},{"group":"g"}]}`).
		has(`[{"refusal":"a group's name must have 1 to 255 bytes, of which the first is not zero"},{"refusal":"there is no such partition here"},{}]`)
}
