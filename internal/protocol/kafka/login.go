package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// mechanisms are those that a client may ask for.
var mechanisms = []string{auth.Plain}

var errLoginNeeded = errors.New("the client must log in with SASL/PLAIN: only one on loopback need not, while guest has the default password")

// login is how far a client has come in logging in.
type login struct {
	exchange  *auth.Exchange // nil until a mechanism is chosen
	bare      bool           // it sends its responses outside any request, as before Kafka 1.0
	anonymous bool           // it is guest for want of credentials
	refused   error
}

func (c *connection) mayBeAnonymous() bool {
	return c.broker.Auth().AllowsAnonymous(c.socket.RemoteAddr().String())
}

// isLoginNeeded reports that a client which came in without credentials can no longer do so.
func (c *connection) isLoginNeeded() bool {
	return c.anonymous && !c.broker.Catalog().HasPublicPassword(auth.Guest)
}

func (c *connection) mayReadAll(topics []string) bool {
	return !slices.ContainsFunc(topics, func(name string) bool { return !c.client.MayReadTopic(name) })
}

// awaitLogin handles one request at a time, until the client has logged in.
func (c *connection) awaitLogin() error {
	if !c.mayBeAnonymous() { // such a client may have nothing to ask for a long time
		timeout := c.server.options.HandshakeTimeout
		defer time.AfterFunc(timeout, func() { c.cancel(fmt.Errorf("the client did not log in within %v", timeout)) }).Stop()
	}
	for c.client == nil && c.refused == nil {
		_, key, err := c.peek()
		if err != nil {
			return err
		}
		if !c.bare && key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
			if err := c.broker.AwaitCatalogBriefly(); err != nil {
				return err
			}
			c.anonymous = c.exchange == nil && c.mayBeAnonymous()
			if !c.anonymous {
				return errLoginNeeded
			}
			c.beginSASL(auth.Anonymous)
			_, err := c.continueSASL(nil)
			return err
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

func (c *connection) chooseMechanism(r *kmsg.SASLHandshakeRequest, reply *kmsg.SASLHandshakeResponse) {
	reply.SupportedMechanisms = mechanisms
	switch {
	case c.client != nil || c.exchange != nil:
		reply.ErrorCode = kerr.IllegalSaslState.Code
	case !slices.Contains(mechanisms, r.Mechanism):
		reply.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.refused = fmt.Errorf("the client asked for the mechanism %.32q, and there is only %s", r.Mechanism, strings.Join(mechanisms, " and "))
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
	return nil, c.openVhost(c.exchange.Principal())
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
