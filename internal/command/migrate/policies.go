package migrate

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// placeholder is the definition of a policy that has no key which usagi knows. It suits every queue and does nothing,
// but as at the source the policies below it stay out of force.
var placeholder = entry{"queue-version": 2}

// addPolicyScopes writes into each policy of an export which queues it governed, since that follows from the export's
// version and order, and only some of its entries may be imported.
func addPolicyScopes(export map[string]any) {
	policies := maps.Clone(export)
	for _, k := range kinds {
		if k.list != "policies" && k.list != "parameters" {
			delete(policies, k.list)
		}
	}
	text, _ := json.Marshal(policies) // it came from JSON
	// The node names whatever is at fault.
	_ = definitions.DecodeEach(text, func(list string, index int, d catalog.Definitions, fault error) {
		if fault == nil && len(d.Policies) > 0 {
			reach, _ := json.Marshal(definitions.ReachFields(d.Policies[0])) // neither step can fail
			_ = json.Unmarshal(reach, new(entryOf(export[list].([]any)[index])))
		}
	})
}

// noteRemarks says where, as at the source, a policy that matches a queue will not govern it, and which users cannot log in.
func (m *migration) noteRemarks(ctx context.Context, imported definitionSet) error {
	if len(imported["policies"])+len(imported["parameters"])+len(imported["queues"])+len(imported["users"]) == 0 {
		return nil
	}
	var remarks []apitypes.Remark
	err := m.node.Do(ctx, nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "definitions", "policies"), Body: imported}, &remarks)
	for _, r := range remarks {
		m.notes.add(r.Text, r.Subjects...)
	}
	return err
}
