package kafka

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/admin/doctor"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (s *testNode) foundBy(check string, scope doctor.Scope) []apitypes.Finding {
	scope.Vhosts = []string{"/"}
	diagnosis, err := doctor.Examine(s.broker, scope)
	must(s, err)
	return slices.DeleteFunc(diagnosis.Findings, func(f apitypes.Finding) bool { return f.Check != check })
}

func TestTheDoctorOfEveryNodeTellsOfAnOpenTransaction(t *testing.T) {
	f := startCluster(t)
	s := f.nodes[0]
	s.topic("t", 1)
	s.addUser("ann", catalog.Permissions{Read: "^other$"})
	producer := s.client(kgo.TransactionalID("slow"), kgo.TransactionTimeout(5*time.Minute))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(s.ctx, &kgo.Record{Topic: "t"}).FirstErr())
	impatient := doctor.Scope{User: catalog.Owner, Patience: time.Nanosecond}
	for _, s := range f.nodes {
		if found := s.foundBy("open_transaction", impatient); len(found) != 1 || !regexp.MustCompile(`'slow' of the user 'guest'.*5m0s.*topic 't'`).MatchString(found[0].Problem) {
			t.Errorf("the doctor finds %+v", found)
		}
	}
	for _, scope := range []doctor.Scope{{User: catalog.Owner}, {User: catalog.InternalUser("ann"), Patience: time.Nanosecond}} {
		if found := s.foundBy("open_transaction", scope); len(found) > 0 {
			t.Errorf("for %+v the doctor finds %+v", scope, found)
		}
	}
	must(t, producer.EndTransaction(s.ctx, kgo.TryCommit))
	if found := s.foundBy("open_transaction", impatient); len(found) > 0 {
		t.Errorf("after the commit the doctor finds %+v", found)
	}
}

func TestTheDoctorTellsOfOthersRequestsOnlyToAMonitor(t *testing.T) {
	s := start(t)
	s.addUser("ann", catalog.Permissions{Read: ".*"})
	s.dial().call(askingFor(12, false, "..", "amq.foo", "valid"))
	if found := s.foundBy("missing_topic", doctor.Scope{User: catalog.InternalUser("ann")}); len(found) > 0 {
		t.Errorf("another user is told %+v", found)
	}
	for _, scope := range []doctor.Scope{{User: catalog.InternalUser("guest")}, {User: catalog.InternalUser("ann"), Monitor: true}} {
		found := s.foundBy("missing_topic", scope)
		if len(found) != 3 || slices.ContainsFunc(found, func(f apitypes.Finding) bool { return strings.Contains(f.Fix, "topic create") != (f.Name == "valid") }) {
			t.Errorf("for %+v the doctor finds %+v", scope, found)
		}
	}
}
