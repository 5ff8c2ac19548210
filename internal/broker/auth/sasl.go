package auth

import (
	"crypto"
	"errors"
	"fmt"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// The names of the SASL mechanisms.
const (
	Plain     = "PLAIN"
	AMQPlain  = "AMQPLAIN"
	External  = "EXTERNAL"
	Anonymous = "ANONYMOUS"

	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Mechanisms are all that an Exchange knows, by name. Each protocol chooses which of them it offers.
var Mechanisms = map[string]Mechanism{
	Plain: readPlain, AMQPlain: readAMQPlain, External: readExternal, Anonymous: readAnonymous,
	ScramSHA256: readScramFirst(crypto.SHA256), ScramSHA512: readScramFirst(crypto.SHA512),
}

// A Mechanism reads one response of a client into the exchange's Credentials. If it needs another, it returns a
// challenge for the client, and the function that reads the response to that. A challenge without such a function is
// its last word, for a client that is let in.
type Mechanism func(e *Exchange, response []byte) (challenge []byte, next Mechanism, err error)

// ErrMalformed refuses a response that its mechanism cannot read.
var ErrMalformed = errors.New("the response is not well formed")

// An Exchange is one client's SASL login.
type Exchange struct {
	Credentials
	// CertificateUser is the name in the client's verified certificate, if it has one. External needs it.
	CertificateUser string
	// AnonymousUser, unless it is empty, is whom the settings let a client be that has no credentials.
	AnonymousUser string

	authenticator *Authenticator
	next          Mechanism // nil once the exchange has ended
	principal     catalog.Principal
}

// Begin starts an exchange with the client at address. The caller has checked that it offers the mechanism.
func (a *Authenticator) Begin(protocol, mechanism, address string) *Exchange {
	return &Exchange{Credentials: Credentials{Protocol: protocol, Address: address}, authenticator: a, next: Mechanisms[mechanism]}
}

// Respond takes the client's next response. The client must be sent the challenge, which may be empty if the exchange is
// then done. An error ends it too.
func (e *Exchange) Respond(response []byte) (challenge []byte, done bool, err error) {
	read := e.next
	if read == nil {
		return nil, true, fmt.Errorf("%w: no SASL exchange is under way", ErrMalformed)
	}
	e.next = nil
	challenge, next, err := read(e, response)
	switch {
	case err != nil:
	case next != nil:
		e.next = next
		return challenge, false, nil
	default:
		e.principal, err = e.authenticator.LogIn(e.Credentials)
	}
	e.Password = ""
	if err != nil {
		return nil, true, err
	}
	return challenge, true, nil
}

// Principal is who has logged in. It is the zero Principal until the exchange is done, and after a refusal.
func (e *Exchange) Principal() catalog.Principal { return e.principal }

// readPlain takes RFC 4616's message: whom to act as, the user and the password, with zeros between.
// Nobody may act as another, so the first is empty or the user's own name.
func readPlain(e *Exchange, response []byte) ([]byte, Mechanism, error) {
	parts := strings.SplitN(string(response), "\x00", 4)
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return nil, nil, ErrMalformed
	}
	e.User, e.Password = parts[1], parts[2]
	return nil, nil, nil
}

// readAMQPlain takes a field table, without its length.
func readAMQPlain(e *Exchange, response []byte) ([]byte, Mechanism, error) {
	table, _ := fieldtable.ParseTable(response)
	login, _ := table.Get("LOGIN")
	secret, _ := table.Get("PASSWORD")
	user, hasUser := login.Text()
	password, hasPassword := secret.Text()
	if !hasUser || !hasPassword {
		return nil, nil, ErrMalformed
	}
	e.User, e.Password = string(user), string(password)
	return nil, nil, nil
}

func readExternal(e *Exchange, _ []byte) ([]byte, Mechanism, error) {
	if e.CertificateUser == "" {
		return nil, nil, errors.New("the certificate lacks the name that ssl_cert_login_from asks for")
	}
	e.User, e.Certified = e.CertificateUser, true
	return nil, nil, nil
}

// readAnonymous, without an AnonymousUser, is only for a client that [Authenticator.AllowsAnonymous].
func readAnonymous(e *Exchange, _ []byte) ([]byte, Mechanism, error) {
	if e.AnonymousUser != "" {
		e.User, e.Certified = e.AnonymousUser, true
	} else {
		e.User, e.Password = Guest, catalog.PublicPassword
	}
	return nil, nil, nil
}
