package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// ImportRemarks says where, after an import, a queue would not be governed by the policy that comes first by
// priority and name, and which users could not log in. It changes nothing.
func (c *Catalog) ImportRemarks(d Definitions) ([]apitypes.Remark, error) {
	if err := each(d.Policies, Policy.String, Policy.check); err != nil {
		return nil, err
	}
	s := newStage(c, prepared{})
	var err error
	c.read(func() {
		err = s.add(Definitions{Vhosts: d.Vhosts, VhostLimits: d.VhostLimits, Policies: d.Policies, Queues: d.Queues})
	})
	if err != nil {
		return nil, err
	}
	return append(c.remarksOn(&s.plan, c.forecastExisting(&s.plan)), remarksOnUsers(d.Users)...), nil
}

func remarksOnUsers(users []User) []apitypes.Remark {
	var unusable []string
	for _, u := range users {
		if problem := u.Credential.problem(); problem != "" {
			unusable = append(unusable, u.String()+": "+problem)
		}
	}
	if unusable == nil {
		return nil
	}
	return []apitypes.Remark{{Text: "These users cannot log in with a password until one is set", Subjects: unusable}}
}

// remarksOn returns the remarks for the queues that a plan adds, and for the existing ones that have forecasts.
func (c *Catalog) remarksOn(p *plan, existing []forecast) []apitypes.Remark {
	subjects := map[string][]string{}
	for _, f := range slices.Concat(existing, c.forecastCreated(p)) {
		for _, text := range slices.Concat(f.remarks(false), f.remarks(true)) {
			subjects[text] = append(subjects[text], f.queue.String())
		}
	}
	remarks := []apitypes.Remark{}
	for _, text := range slices.Sorted(maps.Keys(subjects)) {
		slices.Sort(subjects[text])
		remarks = append(remarks, apitypes.Remark{Text: text, Subjects: subjects[text]})
	}
	return remarks
}

// remarks explains why the queue's policy, or its operator policy, is not the first that matches.
func (f forecast) remarks(operator bool) (texts []string) {
	kind := f.queue.Type()
	inForce, instead := firstOf(f.matching, operator, kind), "no other applies"
	if inForce != nil {
		instead = fmt.Sprintf("'%s' applies instead", inForce.Name)
	}
	ahead := true
	for _, p := range f.matching {
		switch {
		case p.Operator != operator:
		case p == inForce:
			ahead = false
		case ahead && (inForce != nil || p.keysBeyond(nil, kind) != nil): // or else it would have done nothing
			texts = append(texts, fmt.Sprintf("As on RabbitMQ, %s '%s' passes over %s, since %s, and %s",
				p.kind(), p.Name, plural(kind), p.whyPassedOver(kind), instead))
		case !ahead && p.Priority == inForce.Priority && p.Name < inForce.Name && !p.passesOver(kind):
			return append(texts, fmt.Sprintf("As on RabbitMQ, %s '%s' applies rather than '%s', which has the same priority", p.kind(), inForce.Name, p.Name))
		}
	}
	return texts
}

func plural(kind string) string {
	if kind == Stream {
		return "streams"
	}
	return kind + " queues"
}

func (p *policy) whyPassedOver(kind string) string {
	if keys := p.unsuitedKeys(kind); keys != nil {
		return "it has " + strings.Join(keys, " and ")
	}
	return "its passes_over says so"
}
