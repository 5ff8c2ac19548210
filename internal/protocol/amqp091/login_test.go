package amqp091

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestAConnectionIsClosedWhenItsLoginExpires(t *testing.T) {
	withServer(t, func(s testServer) {
		ours, theirs := net.Pipe()
		expires := time.Now().Add(time.Minute)
		s.Adopt(theirs, catalog.Principal{Kind: catalog.KindExternal, Name: "ann", Expires: expires, Permissions: map[string]catalog.Permissions{"/": {}}})
		conn, err := amqp.Open(ours, amqp.Config{SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, Vhost: "/"})
		s.must(err)
		closed := <-conn.NotifyClose(make(chan *amqp.Error, 1))
		if !time.Now().Equal(expires) || !strings.Contains(closed.Reason, "the login of user 'ann' has expired") {
			s.t.Errorf("%v after the expiry, it is closed with %v", time.Since(expires), closed)
		}
	})
}

func TestALoginMayTakeSeveralSteps(t *testing.T) {
	must := testServer{t: t}.must
	auth.Mechanisms["TWO-STEP"] = func(_ *auth.Exchange, user []byte) ([]byte, auth.Mechanism, error) {
		return []byte("password?"), func(e *auth.Exchange, password []byte) ([]byte, auth.Mechanism, error) {
			e.User, e.Password = string(user), string(password)
			return nil, nil, nil
		}, nil
	}
	defer delete(auth.Mechanisms, "TWO-STEP")
	options := DefaultOptions(slog.New(slog.DiscardHandler), "test")
	options.Mechanisms = []string{"TWO-STEP"}
	b, err := broker.Open(broker.Options{FS: crashfs.New(), DataDir: "/data", Logger: options.Logger, Sizes: broker.Sizes{Segment: 1 << 20, Reserve: 1}})
	must(err)
	defer b.Close()
	s := NewServer(b, options)
	defer s.Close()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	s.Serve(l)

	for password, accepted := range map[string]bool{"guest": true, "wrong": false} {
		script := []byte(amqpwire.ProtocolHeader)
		for _, m := range []amqpwire.Method{
			&amqpwire.ConnectionStartOk{Mechanism: "TWO-STEP", Response: "guest"}, &amqpwire.ConnectionSecureOk{Response: password},
			&amqpwire.ConnectionTuneOk{}, &amqpwire.ConnectionOpen{VirtualHost: "/"}, &amqpwire.ConnectionClose{},
		} {
			script = m.Append(script, 0)
		}
		socket, err := net.Dial("tcp", l.Addr().String())
		must(err)
		_, err = socket.Write(script)
		must(err)
		replies, err := io.ReadAll(socket)
		must(err)
		socket.Close()
		has := func(m amqpwire.Method) bool { return bytes.Contains(replies, m.Append(nil, 0)) }
		if !has(&amqpwire.ConnectionSecure{Challenge: "password?"}) || has(&amqpwire.ConnectionOpenOk{}) != accepted {
			t.Errorf("with the password %q, the replies are %q", password, replies)
		}
	}
}
