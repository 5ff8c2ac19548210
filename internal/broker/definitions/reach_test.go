package definitions

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func TestAPolicysReachComesFromItsFileAndOutlastsAnExport(t *testing.T) {
	const policies = `
		"parameters": [{"component": "operator_policy", "vhost": "v", "name": "o", "value": {"pattern": "", "definition": {"delivery-limit": 1}}}],
		"policies": [{"vhost": "v", "name": "p", "pattern": "", "definition": {"message-ttl": 1}}]`
	reaches := func(d catalog.Definitions) string { return fmt.Sprint(d.Policies[0].Reach, d.Policies[1].Reach) }
	for head, want := range map[string]string{
		`"rabbit_version": "4.2.5"`:                             "&{[classic stream] [] 1} &{[stream] [] 2}",
		`"rabbit_version": "3.8.19"`:                            "&{[stream] [delivery-limit] 1} &{[quorum stream] [] 2}",
		`"rabbit_version": "4.2.5", "usagi_version": "0.1"`:     "&{[] [] 0} &{[] [] 0}",
		`"usagi_version": "0.2", "usagi_definitions_format": 2`: "&{[stream] [] 0} &{[stream] [] 0}",
	} {
		d, err := Decode([]byte("{"+head+","+policies+"}"), "")
		if err != nil || reaches(d) != want {
			t.Fatalf("with %s: %v, %v; want %s", head, d.Policies, err, want)
		}
		for vhost, export := range map[string]Object{"": File(d), "w": VhostFile(d, "v")} {
			export["rabbit_version"] = "4.2.5"
			text, _ := json.Marshal(export)
			if again, err := Decode(text, vhost); err != nil || reaches(again) != want {
				t.Errorf("with %s, the export %s gives %v", head, text, err)
			}
		}
	}
	if d, err := Decode([]byte("{"+policies+"}"), ""); err != nil || reaches(d) != "<nil> <nil>" {
		t.Errorf("a file that names no broker gives %v, %v", d.Policies, err)
	}
}
