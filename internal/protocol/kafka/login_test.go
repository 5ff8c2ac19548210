package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker/auth"
)

func TestALoginMayTakeSeveralSteps(t *testing.T) {
	auth.Mechanisms["TWO-STEP"] = func(e *auth.Exchange, user []byte) ([]byte, auth.Mechanism, error) {
		e.User = string(user)
		return []byte("password?"), func(e *auth.Exchange, password []byte) ([]byte, auth.Mechanism, error) {
			e.Password = string(password)
			return nil, nil, nil
		}, nil
	}
	offered := mechanisms
	mechanisms = []string{"TWO-STEP"}
	t.Cleanup(func() {
		mechanisms = offered
		delete(auth.Mechanisms, "TWO-STEP")
	})
	s := start(t)
	s.topic("t", 1)
	begin := func() rawClient {
		l := s.dial()
		l.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "TWO-STEP"})
		if reply := l.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("guest")}).(*kmsg.SASLAuthenticateResponse); string(reply.SASLAuthBytes) != "password?" {
			t.Fatalf("the first step gives %+v", reply)
		}
		return l
	}
	halfway := begin()
	halfway.send(fetchRequest("t", 0))
	halfway.isHungUp()

	l := begin()
	l.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("guest")})
	l.produce("t", batchOf(nil, "a"), 0, nil)
}
