package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// mechanisms are those that a client may ask for.
var mechanisms = []string{auth.Plain, auth.ScramSHA256, auth.ScramSHA512}

var errLoginNeeded = errors.New("the client gave no credentials: have it log in with SASL, or name the user of such clients " +
	"in kafka.anonymous_user (USAGI_KAFKA_ANONYMOUS_USER); without that only one on loopback gets in, while guest has the default password")

// login is how far a client has come in logging in.
type login struct {
	guestCheckedAt uint64 // the catalog's version at which guest last had the default password, which takes a hash to tell

	exchange  *auth.Exchange // nil until a mechanism is chosen
	bare      bool           // it sends its responses outside any request, as before Kafka 1.0
	anonymous bool           // it has given no credentials
	refused   error
}

// mechanismWithoutSASL is how the client logs in if it asks for no mechanism. It is empty if it cannot.
func (c *connection) mechanismWithoutSASL() string {
	switch o := &c.server.options; {
	case o.CertificateUser != nil && c.certificate() != nil:
		return auth.External
	case o.AnonymousUser != "" || c.broker.Auth().AllowsAnonymous(c.socket.RemoteAddr().String()):
		return auth.Anonymous
	}
	return ""
}

func (c *connection) certificate() *x509.Certificate {
	return listener.PeerOf(c.socket).VerifiedCertificate()
}

// isLoginNeeded reports that a client which came in without credentials can no longer do so.
func (c *connection) isLoginNeeded() bool {
	version := c.broker.Catalog().Version()
	if !c.anonymous || c.server.options.AnonymousUser != "" || version == c.guestCheckedAt {
		return false
	}
	if !c.broker.Catalog().HasPublicPassword(auth.Guest) {
		return true
	}
	c.guestCheckedAt = version
	return false
}

func (c *connection) mayReadAll(topics []string) bool {
	return !slices.ContainsFunc(topics, func(name string) bool { return !c.client.MayReadTopic(name) })
}

// awaitLogin handles one request at a time, until the client has logged in.
func (c *connection) awaitLogin() error {
	timeout := c.server.options.HandshakeTimeout
	timer := time.AfterFunc(timeout, func() { c.cancel(fmt.Errorf("the client did not log in within %v", timeout)) })
	defer timer.Stop()
	if secure, ok := c.socket.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			return err
		}
	}
	if c.mechanismWithoutSASL() != "" { // such a client may have nothing to ask for a long time
		timer.Stop()
	}
	for c.client == nil && c.refused == nil {
		_, key, err := c.peek()
		if err != nil {
			return err
		}
		if !c.bare && key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
			return c.logInWithoutSASL()
		}
		raw, err := c.read() // which is too small to need a reservation
		switch {
		case err != nil:
		case !c.bare:
			err = c.handle(raw)
		default:
			var challenge []byte
			challenge, err = c.continueSASL(raw.frame)
			if err == nil {
				err = c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(challenge))), challenge...))
			}
		}
		if err != nil {
			return err
		}
	}
	return c.refused
}

// logInWithoutSASL is for a client that has begun with its requests.
func (c *connection) logInWithoutSASL() error {
	if err := c.broker.AwaitCatalogBriefly(); err != nil {
		return err
	}
	mechanism, o := c.mechanismWithoutSASL(), &c.server.options
	switch {
	case c.exchange != nil:
		return errors.New("the client sent a request before it had finished logging in")
	case mechanism == "" && c.certificate() != nil:
		return fmt.Errorf("%w; for its certificate to name the user, add EXTERNAL to auth_mechanisms", errLoginNeeded)
	case mechanism == "":
		return errLoginNeeded
	}
	c.beginSASL(mechanism)
	if mechanism == auth.External {
		c.exchange.CertificateUser = o.CertificateUser(c.certificate())
	} else {
		c.exchange.AnonymousUser, c.anonymous = o.AnonymousUser, true
	}
	_, err := c.continueSASL(nil)
	if err != nil && c.exchange.AnonymousUser != "" {
		return fmt.Errorf("the client gave no credentials, and cannot be kafka.anonymous_user: %w", err)
	}
	return err
}

func (c *connection) chooseMechanism(r *kmsg.SASLHandshakeRequest, reply *kmsg.SASLHandshakeResponse) {
	reply.SupportedMechanisms = mechanisms
	switch {
	case c.client != nil || c.exchange != nil:
		reply.ErrorCode = kerr.IllegalSaslState.Code
	case !slices.Contains(mechanisms, r.Mechanism):
		reply.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.refused = fmt.Errorf("the client asked for the mechanism %.32q, and there are only %s", r.Mechanism, strings.Join(mechanisms, ", "))
	default:
		c.beginSASL(r.Mechanism)
		c.bare = r.Version == 0
	}
}

func (c *connection) authenticate(r *kmsg.SASLAuthenticateRequest, reply *kmsg.SASLAuthenticateResponse) {
	if c.client != nil || c.exchange == nil {
		reply.ErrorCode = kerr.IllegalSaslState.Code
		return
	}
	reply.SASLAuthBytes, c.refused = c.continueSASL(r.SASLAuthBytes)
	if c.refused != nil {
		// The cause would tell a stranger which users exist.
		reply.ErrorCode, reply.ErrorMessage = codeAndText(refuse(kerr.SaslAuthenticationFailed, "the login was refused; the broker's log says why"))
	}
}

func (c *connection) beginSASL(mechanism string) {
	c.exchange, c.info.mechanism = c.broker.Auth().Begin(audit.Kafka, mechanism, c.socket.RemoteAddr().String()), mechanism
}

// continueSASL takes the client's next response, and opens the vhost if that completes the login.
func (c *connection) continueSASL(response []byte) (challenge []byte, _ error) {
	if err := c.broker.AwaitCatalogBriefly(); err != nil {
		return nil, err
	}
	challenge, done, err := c.exchange.Respond(response)
	switch {
	case errors.Is(err, auth.ErrMalformed):
		return nil, fmt.Errorf("the login is not one of %s, or asks to act as another user", c.info.mechanism)
	case err != nil || !done:
		return challenge, err
	}
	if err := c.openVhost(c.exchange.Principal()); err != nil {
		return nil, err
	}
	return challenge, nil
}

func (c *connection) openVhost(who catalog.Principal) error {
	client, err := c.broker.ConnectAtLogin(who, c.server.options.Vhost, func() { notify.Signal(c.committed) })
	if err != nil {
		return err
	}
	if err := client.Register(listed{c}); err != nil {
		return err
	}
	c.client, c.publisher = client, session.NewPublisher(c.broker, client)
	c.server.options.Logger.Info("Kafka connection opened", "peer", c.socket.RemoteAddr().String(), "user", who.Name, "vhost", client.Vhost())
	return nil
}
