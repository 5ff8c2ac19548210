package doctor

import (
	"fmt"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (e *exam) misspeltArguments() {
	report := func(vhost, kind, name string, slips []catalog.Misspelling) {
		for _, slip := range slips {
			e.report(apitypes.Warning, vhost, kind, name, func() (string, string) {
				return fmt.Sprintf("The argument '%s' of %s '%s' has no effect. Did you mean '%s'?", slip.Given, kind, name, slip.Meant),
					fmt.Sprintf("Correct it where the %s is declared. Arguments cannot be changed, so delete the %[1]s and declare it again; "+
						"until then, a policy can set most of them.", kind)
			})
		}
	}
	for _, q := range e.queues {
		report(q.Vhost, apitypes.Queue, q.Name, q.Misspellings())
	}
	for _, x := range e.exchanges {
		report(x.Vhost, apitypes.Exchange, x.Name, x.Misspellings())
	}
}

// hiddenPolicies gives one finding for a pair of policies, however many objects lose the same keys.
func (e *exam) hiddenPolicies() {
	type pair struct {
		vhost, hidden, by, keys string
		operator                bool
	}
	others := map[pair]int{}
	note := func(vhost, kind, name string, h *catalog.HiddenPolicy) {
		if h == nil || !e.covers(kind, name) {
			return
		}
		keys := strings.Join(h.Keys, ", ")
		p := pair{vhost, h.Name, h.By, keys, h.Operator}
		if _, seen := others[p]; seen {
			others[p]++
			return
		}
		others[p] = 0
		e.reportRelated(apitypes.Warning, vhost, apitypes.Policy, h.Name, func() (string, string) {
			e.offerEditOfPolicy(h.By, h.Operator)
			e.offerEditOfPolicy(h.Name, h.Operator)
			what, where := "Policy", fmt.Sprintf("%s '%s'", kind, name)
			if h.Operator {
				what = "Operator policy"
			}
			if others[p] > 0 {
				where += fmt.Sprintf(" and %d more", others[p])
			}
			if unsuited := strings.Join(h.Unsuited, ", "); h.By == "" {
				return fmt.Sprintf("%s '%s' passes over %s, since it has keys for another type of queue: %s. So this is not in force there: %s.",
						what, h.Name, where, unsuited, keys),
					"Make a policy for each type of queue, and give each its apply-to."
			}
			return fmt.Sprintf("%s '%s' hides '%s' on %s. Only one applies at a time, so this is not in force there: %s.", what, h.By, h.Name, where, keys),
				fmt.Sprintf("Add %s to '%s', or narrow one of the two patterns.", keys, h.By)
		})
	}
	for _, q := range e.queues {
		note(q.Vhost, apitypes.Queue, q.Name, q.EffectivePolicy().Hidden)
	}
	for _, x := range e.exchanges {
		note(x.Vhost, apitypes.Exchange, x.Name, x.EffectivePolicy.Hidden)
	}
}
