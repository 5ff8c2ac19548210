package migrate

import (
	"encoding/json"
	"regexp"
	"slices"
)

const (
	unlimited = -1
	// quorumDeliveryLimit is the default since RabbitMQ 4.0.
	quorumDeliveryLimit = 20
)

// findLimits works out each queue's limits at the source from its definitions. What RabbitMQ says of effective policies
// is a statistic, which a young queue lacks, and every queue if their collection is off. It always names a queue's policy,
// but not its operator policy. So each of those that matches is taken to apply, which errs towards the lower limit.
func (m *migration) findLimits(definitions definitionSet) {
	policies := map[[2]string]entry{}
	for _, p := range definitions["policies"] {
		policies[[2]string{p.text("vhost"), p.text("name")}] = entryOf(p["definition"])
	}
	operators := operatorPolicies(definitions)
	for _, q := range m.queues {
		arguments, policy := entryOf(q.listing.Arguments), policies[[2]string{q.Vhost, string(q.listing.Policy)}]
		var imposed []entry
		for _, p := range operators[q.Vhost] {
			if p.matches(q) {
				imposed = append(imposed, p.definition)
			}
		}
		limit := func(key string, otherwise int64) int64 {
			given := numbers(arguments["x-"+key], policy[key])
			if given == nil {
				given = []int64{otherwise}
			}
			for _, definition := range imposed {
				given = append(given, numbers(definition[key])...)
			}
			return lowest(given)
		}
		q.ttl, q.expires, q.maxBytes = limit("message-ttl", unlimited), limit("expires", unlimited), limit("max-length-bytes", unlimited)
		own := numbers(arguments["x-delivery-limit"])
		switch s := m.source; {
		case q.isStream(), q.Type != "quorum" && !s.usagi:
		case s.rabbitMQ3 && own != nil && own[0] < 0: // every count of deliveries is past it
			q.deliveryLimit = 0
		case s.rabbitMQ3, q.Type != "quorum":
			q.deliveryLimit = limit("delivery-limit", unlimited)
		default:
			q.deliveryLimit = limit("delivery-limit", quorumDeliveryLimit)
		}
	}
}

func numbers(values ...any) (found []int64) {
	for _, value := range values {
		if number, ok := value.(json.Number); ok {
			n, _ := number.Float64()
			found = append(found, int64(min(n, 1<<62)))
		}
	}
	return found
}

// lowest treats a negative limit as none.
func lowest(limits []int64) int64 {
	limits = slices.DeleteFunc(limits, func(n int64) bool { return n < 0 })
	if len(limits) == 0 {
		return unlimited
	}
	return slices.Min(limits)
}

type operatorPolicy struct {
	pattern    *regexp.Regexp // nil if it needs more than Go's syntax
	applyTo    string
	definition entry
}

func operatorPolicies(definitions definitionSet) map[string][]operatorPolicy {
	byVhost := map[string][]operatorPolicy{}
	for _, p := range definitions["parameters"] {
		if value, vhost := entryOf(p["value"]), p.text("vhost"); p.text("component") == "operator_policy" {
			pattern, _ := regexp.Compile(value.text("pattern"))
			byVhost[vhost] = append(byVhost[vhost], operatorPolicy{pattern, value.text("apply-to"), entryOf(value["definition"])})
		}
	}
	return byVhost
}

func (p operatorPolicy) matches(q *queue) bool {
	scopes := []string{"", "all", "queues", q.Type + "_queues", q.Type + "s"}
	return slices.Contains(scopes, p.applyTo) && (p.pattern == nil || p.pattern.MatchString(q.Name))
}
