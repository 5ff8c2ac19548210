package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAStaticLeaderThatRestartsIsToldThatItLeads(t *testing.T) {
	l, r := start(t).dial(), joinRequest("g", "t")
	r.InstanceID = new("pod-0")
	first, err := l.join(r)
	must(t, err)
	l.call(&kmsg.SyncGroupRequest{Group: "g", Generation: first.Generation, MemberID: first.MemberID})
	again, err := l.join(r)
	if err != nil || first.SkipAssignment || !again.SkipAssignment || again.Generation != first.Generation || again.LeaderID != again.MemberID || len(again.Members) != 1 {
		t.Errorf("it is told %+v, and then %+v", first, again)
	}
}

func TestAMemberCannotGiveANameThatOthersCouldNotBeTold(t *testing.T) {
	l, long := start(t).dial(), overlong
	for what, adjust := range map[string]func(*kmsg.JoinGroupRequest){
		"an instance": func(r *kmsg.JoinGroupRequest) { r.InstanceID = &long },
		"a type":      func(r *kmsg.JoinGroupRequest) { r.ProtocolType = long },
		"a protocol":  func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = long },
	} {
		r := joinRequest(what, "t")
		adjust(r)
		_, err := l.join(r)
		refuses(t, what, err, kerr.InvalidRequest)
	}
}
