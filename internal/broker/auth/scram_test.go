package auth

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func setPassword(t testing.TB, a *Authenticator, user, password string) {
	err := errors.Join(a.catalog.EnableScram(), a.catalog.Define(catalog.Definitions{Users: []catalog.User{{Name: user, Credential: &catalog.Credential{Password: password}}}}))
	if err != nil {
		t.Fatal(err)
	}
}

// converse takes a client through both steps. between sees the server's challenge, and may alter the client's last response.
func converse(a *Authenticator, client sasl.Mechanism, between func(challenge, response string) string) (catalog.Principal, error) {
	session, response, _ := client.Authenticate(context.Background(), "")
	e := a.Begin("kafka", client.Name(), elsewhere)
	challenge, _, err := e.Respond(response)
	if err != nil {
		return e.Principal(), err
	}
	_, response, err = session.Challenge(challenge)
	if err != nil {
		return e.Principal(), err
	}
	if between != nil {
		response = []byte(between(string(challenge), string(response)))
	}
	last, _, err := e.Respond(response)
	if err == nil {
		_, _, err = session.Challenge(last) // which checks the server's signature
	} else if last != nil {
		err = nil // a signature that a guesser could work on
	}
	return e.Principal(), err
}

func TestScramAdmitsOnlyThePresentPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const user = "a=b,c 兎"
		a := newAuthenticator(t, tokens{"": external("anybody")})
		setPassword(t, a, user, "old")
		setPassword(t, a, user, "pä ß,=")
		setPassword(t, a, Guest, Guest)
		setPassword(t, a, "certified", "")
		for _, c := range []struct {
			login scram.Auth
			want  string
		}{
			{scram.Auth{User: user, Pass: "pä ß,="}, ""}, {scram.Auth{User: user, Zid: user, Pass: "pä ß,="}, ""},
			{scram.Auth{User: user, Pass: "old"}, "wrong password"}, {scram.Auth{User: "nobody", Pass: "old"}, "not found"},
			{scram.Auth{User: "certified", Pass: "x"}, "has no password"}, {scram.Auth{User: Guest, Pass: Guest}, "only connect via localhost"},
		} {
			for _, client := range []sasl.Mechanism{c.login.AsSha256Mechanism(), c.login.AsSha512Mechanism()} {
				began := time.Now()
				p, err := converse(a, client, func(challenge, response string) string {
					if !regexp.MustCompile(`^r=[^,]+,s=[^,]{22}==,i=4096$`).MatchString(challenge) || time.Since(began) > 0 {
						t.Errorf("%s is challenged with %s after %v", c.login.User, challenge, time.Since(began))
					}
					return response
				})
				if c.want == "" && (err != nil || p.Name != user) ||
					c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || p.Name != "" || time.Since(began) != refusalTime) {
					t.Errorf("%s by %s is %q, %v, after %v; want %q", c.login.User, client.Name(), p.Name, err, time.Since(began), c.want)
				}
			}
		}
	})
}

func TestScramRefusesWhatIsReplayedOrOutdated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthenticator(t)
		setPassword(t, a, "ann", "one")
		client := scram.Auth{User: "ann", Pass: "one", Nonce: []byte("the same")}.AsSha256Mechanism()
		var heard string
		proof := regexp.MustCompile(`,p=.*`)
		if _, err := converse(a, client, func(_, response string) string { heard = response; return response }); err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			what    string
			between func(_, response string) string
		}{
			{"a replay", func(_, _ string) string { return heard }},
			{"an old proof", func(_, r string) string { return proof.ReplaceAllLiteralString(r, proof.FindString(heard)) }},
			{"a short proof", func(_, r string) string { return proof.ReplaceAllLiteralString(r, ",p=AAAA") }},
			{"a password that has changed meanwhile", func(_, r string) string { setPassword(t, a, "ann", "two"); return r }},
		} {
			if p, err := converse(a, client, c.between); err == nil || p.Name != "" {
				t.Errorf("%s gives %q, %v", c.what, p.Name, err)
			}
		}
		if _, err := converse(a, scram.Auth{User: "ann", Zid: Guest, Pass: "two"}.AsSha256Mechanism(), nil); !errors.Is(err, ErrMalformed) {
			t.Errorf("acting as another gives %v", err)
		}
	})
}

// $NONCE stands for the nonce of the server's challenge.
func FuzzScram(f *testing.F) {
	f.Add("n,,n=ann,r=abc", "c=biws,r=$NONCE,p="+strings.Repeat("A", 43)+"=")
	f.Add("y,a=a=2C,n=a=2C,r=abc,tokenauth=true", "c=eSws,r=abc$NONCE,x=y,p=AAAA")
	f.Add("p=tls-unique,,n=,r=", "")
	a := newAuthenticator(f)
	setPassword(f, a, "ann", "one")
	ended, end := context.WithCancel(f.Context())
	end()
	a.ctx = ended // so that a refusal takes no time
	f.Fuzz(func(t *testing.T, first, final string) {
		e := a.Begin("kafka", ScramSHA256, here)
		challenge, _, _ := e.Respond([]byte(first))
		nonce, _, _ := strings.Cut(strings.TrimPrefix(string(challenge), "r="), ",")
		if last, _, err := e.Respond([]byte(strings.ReplaceAll(final, "$NONCE", nonce))); err == nil || last != nil || e.Principal().Name != "" {
			t.Errorf("a client without the password gets %q, %v", last, err)
		}
	})
}
