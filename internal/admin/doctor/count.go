package doctor

import "github.com/usagi-mq/usagi/internal/broker"

// A Count is how many findings of one severity a check has made.
type Count struct {
	Check, Severity string
	Findings        int
}

// CountFindings runs every check on every vhost, and returns a Count for each check and severity. It puts nothing into
// words. Since anybody may get to see the result, it leaves users' passwords unexamined.
func CountFindings(b *broker.Broker) (counts []Count) {
	scope := Scope{Shovels: true}
	for _, v := range b.Catalog().Vhosts() {
		scope.Vhosts = append(scope.Vhosts, v.Name)
	}
	e := newExam(b, scope)
	for _, check := range checks {
		e.found = e.found[:0]
		check.run(e)
		bySeverity := map[string]int{}
		for _, f := range e.found {
			bySeverity[f.severity]++
		}
		for _, severity := range severities {
			counts = append(counts, Count{check.name, severity, bySeverity[severity]})
		}
	}
	return counts
}
