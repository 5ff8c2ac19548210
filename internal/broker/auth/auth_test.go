package auth

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const here, elsewhere = "127.0.0.1:1", "192.0.2.1:1"

// memoryLog commits a batch by applying it.
type memoryLog struct{ catalog *catalog.Catalog }

func (l *memoryLog) Commit(batch []byte) error { return l.catalog.Apply(batch) }

// tokens is a backend that takes a password for a token, and ignores the user's name.
type tokens map[string]catalog.Principal

func (b tokens) Authenticate(_ context.Context, c Credentials) (catalog.Principal, error) {
	if p, known := b[c.Password]; known {
		return p, nil
	}
	return catalog.Principal{}, errors.New("unknown token")
}

// newAuthenticator has the internal user guest, who is kept to loopback.
func newAuthenticator(t testing.TB, backends ...Backend) *Authenticator {
	log := new(memoryLog)
	log.catalog = catalog.New(log, nil, catalog.Options{Logger: slog.New(slog.DiscardHandler), Hashing: catalog.SHA256})
	if err := log.catalog.Seed(catalog.InitialDefinitions("/", Guest, catalog.PublicPassword)); err != nil {
		t.Fatal(err)
	}
	return New(t.Context(), Options{Catalog: log.catalog, LoopbackUsers: []string{Guest}, Backends: backends})
}

func external(name string) catalog.Principal {
	return catalog.Principal{Kind: catalog.KindExternal, Name: name}
}

func TestEveryRefusedPasswordTakesTheSameTimeAndAnAcceptedOneNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthenticator(t)
		for _, c := range []struct {
			user, password, address string
			want                    time.Duration
		}{
			{"guest", "guest", here, 0}, {"guest", "old", here, refusalTime}, {"guest", "", here, refusalTime},
			{"nobody", "guest", here, refusalTime}, {"", "", here, refusalTime}, {"guest", "guest", elsewhere, refusalTime},
		} {
			began := time.Now()
			_, err := a.LogIn(Credentials{User: c.user, Password: c.password, Address: c.address})
			if took := time.Since(began); took != c.want || (err == nil) != (c.want == 0) {
				t.Errorf("%+v gets %v after %v", c, err, took)
			}
		}
		if accepted, refused := a.Logins(); accepted != 1 || refused != 5 {
			t.Errorf("counted %d accepted and %d refused", accepted, refused)
		}
	})
}

func TestTheFirstBackendThatAcceptsDecides(t *testing.T) {
	a := newAuthenticator(t, tokens{"guest": external("first"), "t": external("first")}, tokens{"t": external("second"), "u": external("second")})
	for password, want := range map[string]string{"guest": "guest", "t": "first", "u": "second"} {
		if p, err := a.LogIn(Credentials{User: "guest", Password: password, Address: here}); err != nil || p.Name != want {
			t.Errorf("%q gives %v, %v", password, p, err)
		}
	}
	const causes = "wrong password for user 'guest'; unknown token; unknown token"
	if _, err := a.Verify(Credentials{User: "guest", Password: "v"}); err == nil || err.Error() != causes {
		t.Errorf("a refusal says %v", err)
	}
}

func TestWhatABackendAcceptsIsCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired := external("ann")
		expired.Expires = time.Now()
		a := newAuthenticator(t, tokens{
			"owner": catalog.Owner, "zero": {}, "no subject": external(""), "no kind": {Name: "ann"}, "no name": catalog.InternalUser(""),
			"expired": expired, "": external("ann"), "kept to loopback": external(Guest),
		})
		for token, cause := range map[string]string{
			"owner": "named no user", "zero": "named no user", "no subject": "named no user", "no kind": "named no user", "no name": "named no user",
			"expired": "has expired", "": "the password is empty", "kept to loopback": "only connect via localhost",
		} {
			p, err := a.LogIn(Credentials{Password: token, Address: elsewhere})
			if !refusal.Is(err, refusal.Denied) || !strings.Contains(err.Error(), cause) || p.Kind != 0 {
				t.Errorf("%q gives %#v, %v", token, p, err)
			}
		}
	})
}

func TestEachMechanismLogsInOnceOrSaysWhyNot(t *testing.T) {
	table := fieldtable.Table{}.With("LOGIN", fieldtable.Text("guest"))
	synctest.Test(t, func(t *testing.T) {
		a := newAuthenticator(t)
		for _, c := range []struct{ mechanism, response, certificate, address, cause string }{
			{Plain, "\x00guest\x00guest", "", here, ""},
			{Plain, "guest\x00guest\x00guest", "", here, ""},
			{Plain, "admin\x00guest\x00guest", "", here, "not well formed"},
			{Plain, "\x00guest\x00guest\x00", "", here, "not well formed"},
			{Plain, "\x00guest\x00wrong", "guest", here, "wrong password"},
			{AMQPlain, string(table.With("PASSWORD", fieldtable.Text("guest"))), "", here, ""},
			{AMQPlain, string(table), "", here, "not well formed"},
			{External, "", "guest", here, ""},
			{External, "guest", "", here, "lacks the name"},
			{External, "", "ann", here, "user 'ann' not found"},
			{External, "", "guest", elsewhere, "only connect via localhost; to let clients in from elsewhere, start a new node with RABBITMQ_DEFAULT_USER"},
			{Anonymous, "", "", here, ""},
			{"UNKNOWN", "\x00guest\x00guest", "", here, "not well formed"},
		} {
			e := a.Begin("amqp", c.mechanism, c.address)
			e.CertificateUser = c.certificate
			_, done, err := e.Respond([]byte(c.response))
			accepted := c.cause == ""
			if !done || e.Principal().IsInternal() != accepted || (err == nil) != accepted || !accepted && !strings.Contains(err.Error(), c.cause) {
				t.Errorf("%q gives %#v, %v", c, e.Principal(), err)
			}
			if _, _, err := e.Respond([]byte("\x00guest\x00guest")); !errors.Is(err, ErrMalformed) {
				t.Errorf("after %q, another response gives %v", c, err)
			}
		}
	})
}

func FuzzPasswordMechanisms(f *testing.F) {
	f.Add("\x00guest\x00secret")
	f.Add(string(fieldtable.Table{}.With("LOGIN", fieldtable.Text("guest")).With("PASSWORD", fieldtable.Text("secret"))))
	f.Fuzz(func(t *testing.T, response string) {
		var e Exchange
		if _, _, err := readPlain(&e, []byte(response)); err == nil && strings.TrimPrefix(response, e.User) != "\x00"+e.User+"\x00"+e.Password {
			t.Fatalf("PLAIN gives %q and %q", e.User, e.Password)
		}
		if _, _, err := readAMQPlain(&e, []byte(response)); err == nil && (!strings.Contains(response, e.User) || !strings.Contains(response, e.Password)) {
			t.Fatalf("AMQPLAIN gives %q and %q", e.User, e.Password)
		}
	})
}
