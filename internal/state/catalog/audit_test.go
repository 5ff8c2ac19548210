package catalog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

func auditedNode(t *testing.T) (*node, *Editor) {
	n := newNode(t)
	n.options.Recorded = func(audit.Entry) {}
	n.options.CountMessages = func([]*Queue) map[*Queue]int { return map[*Queue]int{} }
	return n, n.As(Principal{Name: "ann", Origin: audit.Origin{Protocol: audit.HTTP}})
}

func (n *node) audited() (lines []string) {
	trail := n.AuditTrail()
	for e := range trail.Newest([]audit.Kind{audit.Administration, audit.Messages, audit.Definitions}, math.MaxInt) {
		line := fmt.Sprint(e.Kind, " ", e.User, " ", e.Action)
		if e.Messages != nil {
			line += fmt.Sprint(" ", *e.Messages)
		}
		if e.Unfinished {
			line += " unfinished"
		}
		lines = append(lines, line)
	}
	return lines
}

func hasAudited(t *testing.T, n *node, want ...string) {
	t.Helper()
	for from, again := range map[string]*node{"the node": n, "its log": n.restart(), "its snapshot": replay(t, n.Snapshot())} {
		if got := again.audited(); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", from, got, want)
		}
	}
}

func TestAChangeAndItsEntryAreOneWrite(t *testing.T) {
	n, ann := auditedNode(t)
	before, d := len(n.batches), Definitions{Users: []User{{Name: "bob", Tags: []string{"monitoring"}}}}
	n.ok(ann.Define(d))
	if writes := len(n.batches) - before; writes != 1 {
		t.Errorf("it took %d", writes)
	}
	n.ok(ann.Define(d))
	n.beforeCommit = func() error { return errors.New("the disk is gone") }
	if ann.DeleteUsers([]string{"bob"}, false) == nil {
		t.Error("a deletion succeeds with no disk")
	}
	hasAudited(t, n, "administration ann user.tags.set", "administration ann user.created")
}

func TestARemovalIsRecordedBeforeItBegins(t *testing.T) {
	purge := audit.Entry{Action: "purged"}
	for want, outcome := range map[string]struct {
		messages int
		err      error
	}{
		"messages ann purged 5":            {5, nil},
		"definitions ann purged 0":         {0, nil},
		"definitions ann purged 0 ":        {0, refusal.New(refusal.Unsupported, "it is a stream")},
		"messages ann purged 2 unfinished": {2, errors.New("cut short")},
	} {
		n, ann := auditedNode(t)
		messages, err := ann.RecordRemoval(purge, func() (int, error) {
			hasAudited(t, n, "messages ann purged unfinished")
			return outcome.messages, outcome.err
		})
		if messages != outcome.messages || !errors.Is(err, outcome.err) {
			t.Errorf("it returns %d, %v", messages, err)
		}
		hasAudited(t, n, strings.TrimSpace(want))
	}

	n, ann := auditedNode(t)
	n.beforeCommit = func() error { return errors.New("the disk is gone") }
	if _, err := ann.RecordRemoval(purge, func() (int, error) { t.Error("it runs unrecorded"); return 0, nil }); err == nil {
		t.Error("it succeeds with no disk")
	}
}

func TestADeletionWhoseQueuesCannotBeCountedClaimsNoNumber(t *testing.T) {
	n, ann := auditedNode(t)
	n.declare(QueueSpec{Name: "q", Durable: true})
	n.ok(ann.DeleteVhost("/"))
	if got := n.audited()[0]; got != "administration ann vhost.deleted" {
		t.Error(got)
	}
}

func TestASeedThatComesSecondChangesNothing(t *testing.T) {
	n, _ := auditedNode(t)
	n.ok(n.define(InitialDefinitions("/", "guest", "another"), nil, true)) // as if it had found the catalog empty
	hasAudited(t, n)
	n.ok(errOf(n.Authenticate("", "guest", "guest")))
}
