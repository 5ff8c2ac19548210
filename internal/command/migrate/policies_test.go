package migrate

import (
	"net/http"
	"testing"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

func (s *site) policyOf(queue string) string {
	var q struct{ Policy string }
	if err := s.api.Get(s.t.Context(), nodeclient.Path("queues", "/", queue), &q); err != nil {
		s.t.Fatal(err)
	}
	return q.Policy
}

func TestAPolicyGovernsTheQueuesThatItDidAtTheSource(t *testing.T) {
	t.Parallel()
	from, to := start(t), start(t)
	from.define(`{"queues": [{"vhost": "/", "name": "q"}, {"vhost": "/", "name": "tied"}, {"vhost": "/", "name": "federated"}]}`)
	from.publish(numbered("q", 0, 3)...)
	const retries = `"pattern": "^q$", "apply-to": "all", "priority": 1, "definition": {"delivery-limit": 5, "message-ttl": 1}`
	from.disguise(map[string]string{"/api/definitions": `{"policies": [
		{"vhost": "/", "name": "retries", ` + retries + `},
		{"vhost": "/", "name": "federation", "pattern": "^fed", "priority": 1, "definition": {"federation-upstream-set": "all"}},
		{"vhost": "/", "name": "z", "pattern": "", "definition": {"max-length": 9}},
		{"vhost": "/", "name": "a", "pattern": "^tied", "definition": {"max-length": 1}}],
		"usagi_version": null, "usagi_definitions_format": null, "rabbit_version": "4.2.5"}`})
	to.do(http.MethodPut, "{"+retries+"}", "policies", "/", "retries") // where it would govern classic queues

	skip := func(o *Options) { o.SkipUnsupported = true }
	for _, report := range []*Report{to.migrateFrom(from, skip, func(o *Options) { o.DryRun = true }), to.migrateFrom(from, skip)} {
		report.has(t, "q", 3, 0, "")
		says(t, report.Notes, "'retries' passes over classic queues, since it has delivery-limit, and 'z' applies instead [queue 'q' in vhost '/']",
			"'z' applies rather than 'a', which has the same priority [queue 'tied' in vhost '/']", "stay out of force [policy 'federation' in vhost '/']")
	}
	equal(t, "policies", []string{to.policyOf("q"), to.policyOf("tied"), to.policyOf("federated")}, []string{"z", "z", "federation"})
	for _, tally := range to.migrateFrom(from, skip).Definitions {
		equal(t, tally.Kind+" that a second run changes", tally.Added+tally.Replaced, 0)
	}
}
