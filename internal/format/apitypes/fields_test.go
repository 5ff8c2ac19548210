package apitypes

import (
	"slices"
	"testing"
)

func TestFieldsAndPathsLeadToEachOther(t *testing.T) {
	q := new(QueueInfo)
	q.Name, q.Ready, q.Stats.AckDetails.Rate, q.Arguments = "jobs", 3, 1.5, Table{"x-max-length": 9}
	paths := Paths(q, &q.Name, &q.Ready, &q.Stats.AckDetails.Rate, &q.Owner.Client, &q.Owner)
	if !slices.Equal(paths, []string{"name", "messages_ready", "message_stats.ack_details.rate", "owner_pid_details.client", "owner_pid_details"}) {
		t.Errorf("the paths are %q", paths)
	}
	for path, key := range map[string]SortKey{
		"name": {Text: "jobs"}, "messages_ready": {Number: 3}, "message_stats.ack_details.rate": {Number: 1.5}, "arguments.x-max-length": {Number: 9},
	} {
		if got := SortKeyAt(q, path); got != key {
			t.Errorf("%s is %v, not %v", path, got, key)
		}
	}
	for _, path := range []string{"", "Name", "name.first", "delivery_limit", "messages_details.avg", "arguments.none", "arguments.x-max-length.deeper"} {
		if got := ValueAt(q, path); got.IsValid() {
			t.Errorf("%q leads to %v", path, got)
		}
	}
}
