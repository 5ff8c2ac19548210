package console

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
)

// A verdict is the doctor's findings, or the first of them.
type verdict struct {
	Healthy  bool
	Findings []finding
	Rest     link
}

type finding struct {
	answer.Finding
	Address string // of the object at fault, if it has a page
}

func showDoctor(v *visit) *view {
	return &view{
		template: "report", Title: "Doctor", Live: true, Body: report{Verdict: v.diagnose()},
		Lead: "What is wrong now, the worst first, and how to mend it.",
	}
}

func (v *visit) diagnose() *verdict {
	var diagnosis answer.Diagnosis
	v.read(v.scoped("usagi/doctor"), &diagnosis)
	all := &verdict{Healthy: diagnosis.Healthy}
	for _, f := range diagnosis.Findings {
		all.Findings = append(all.Findings, finding{f, v.culprit(f)})
	}
	return all
}

func (v *visit) culprit(f answer.Finding) string {
	switch f.Kind {
	case answer.Queue, answer.Exchange, answer.Connection, answer.Channel:
		return addressOf(f.Kind, f.Vhost, exchangeName(f.Name))
	case answer.Shovel:
		return address("shovels", "vhost", f.Vhost, "filter", f.Name)
	case answer.Policy:
		return address("policies", "vhost", f.Vhost)
	case answer.Node, answer.Cluster:
		return when(v.has(monitoring), "cluster")
	case answer.User:
		return when(v.has(administrator), address("edit-user", "name", f.Name))
	}
	return ""
}

// first folds all but some findings into a link.
func (all *verdict) first(most int, rest string) *verdict {
	if len(all.Findings) > most {
		var left int
		for i, f := range all.Findings {
			if left += f.More; i >= most {
				left++
			}
		}
		all.Findings, all.Rest = all.Findings[:most], link{Label: plural(left, "more finding"), Address: rest}
	}
	return all
}

// findingsAbout gives those that name the page's object, or nil if none does.
func (v *visit) findingsAbout(kind string) *verdict {
	all := v.diagnose()
	all.Findings = slices.DeleteFunc(all.Findings, func(f finding) bool { return f.Kind != kind || exchangeName(f.Name) != v.name() })
	for i := range all.Findings {
		all.Findings[i].Address, all.Findings[i].More = "", 0
	}
	if len(all.Findings) == 0 {
		return nil
	}
	all.Healthy = false
	return all
}
