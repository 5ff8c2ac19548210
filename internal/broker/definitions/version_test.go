package definitions

import (
	"strings"
	"testing"
)

func TestQueuesFromRabbitMQ3AreKnownByTheFilesVersion(t *testing.T) {
	for version, want := range map[string]bool{`"3.8.19"`: true, `"3.13.7+2.gabc"`: true, `"4.0.0"`: false, `"30.1"`: false, "null": false, "3": false} {
		for _, vhost := range []string{"", "other"} {
			d, err := Decode([]byte(strings.Replace(clean, "{", `{"rabbit_version": `+version+",", 1)), vhost)
			if err != nil || d.Queues[0].Spec.FromRabbitMQ3 != want {
				t.Errorf("%s into %q: got %+v, %v", version, vhost, d.Queues, err)
			}
		}
	}
}
