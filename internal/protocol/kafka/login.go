package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker"
)

const plain = "PLAIN"

var errLoginNeeded = errors.New("the client must log in with SASL/PLAIN: only one on loopback need not, while guest has the default password")

// login is how far a client has come in that.
type login struct {
	chosen    bool // it has asked for PLAIN
	bare      bool // and will send its password outside any request, as before Kafka 1.0
	anonymous bool // it is guest for want of credentials
	refused   error
}

func (c *connection) mayBeAnonymous() bool {
	return listener.IsLoopback(c.socket.RemoteAddr().String()) && c.broker.Catalog().HasPublicPassword(broker.DefaultUser)
}

// isLoginNeeded says that a client which came in without credentials can no longer do so.
func (c *connection) isLoginNeeded() bool {
	return c.anonymous && !c.broker.Catalog().HasPublicPassword(broker.DefaultUser)
}

func (c *connection) mayReadAll(topics []string) bool {
	return !slices.ContainsFunc(topics, func(name string) bool { return !c.client.MayReadTopic(name) })
}

// greet handles one request at a time, until the client has logged in.
func (c *connection) greet() error {
	if !c.mayBeAnonymous() { // such a client may have nothing to ask for a long time
		timeout := c.server.options.HandshakeTimeout
		defer time.AfterFunc(timeout, func() { c.end(fmt.Errorf("the client did not log in within %v", timeout)) }).Stop()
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
			c.anonymous = !c.chosen && c.mayBeAnonymous()
			if !c.anonymous {
				return errLoginNeeded
			}
			return c.logIn(broker.DefaultUser, broker.DefaultPassword, "ANONYMOUS")
		}
		a, err := c.read() // which is too small to have a claim
		switch {
		case err != nil:
		case !c.bare:
			err = c.handle(a)
		default:
			err = c.checkPlain(a.frame)
			if err == nil {
				err = c.write(make([]byte, 4))
			}
		}
		if err != nil {
			return err
		}
	}
	return c.refused
}

func (c *connection) chooseMechanism(r *kmsg.SASLHandshakeRequest, reply *kmsg.SASLHandshakeResponse) {
	reply.SupportedMechanisms = []string{plain}
	switch {
	case c.client != nil || c.chosen:
		reply.ErrorCode = kerr.IllegalSaslState.Code
	case r.Mechanism != plain:
		reply.ErrorCode, c.refused = kerr.UnsupportedSaslMechanism.Code, fmt.Errorf("the client asked for the mechanism %.32q, and there is only PLAIN", r.Mechanism)
	default:
		c.chosen, c.bare = true, r.Version == 0
	}
}

func (c *connection) authenticate(r *kmsg.SASLAuthenticateRequest, reply *kmsg.SASLAuthenticateResponse) {
	reply.SASLAuthBytes = []byte{}
	if c.client != nil || !c.chosen {
		reply.ErrorCode = kerr.IllegalSaslState.Code
	} else {
		c.refused = c.checkPlain(r.SASLAuthBytes)
		if c.refused != nil {
			// The cause would tell a stranger which users exist.
			reply.ErrorCode, reply.ErrorMessage = verdict(refuse(kerr.SaslAuthenticationFailed, "the login was refused; the broker's log says why"))
		}
	}
}

// checkPlain takes RFC 4616's message: whom to act as, the user and the password, with zeros between.
func (c *connection) checkPlain(token []byte) error {
	parts := strings.SplitN(string(token), "\x00", 3)
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] || len(parts[1]) > 255 {
		return errors.New("the login is not one of PLAIN, or asks to act as another user")
	}
	return c.logIn(parts[1], parts[2], plain)
}

func (c *connection) logIn(user, password, mechanism string) error {
	if err := c.broker.AwaitCatalogBriefly(); err != nil {
		return err
	}
	if err := c.broker.Authenticate(user, password, c.socket.RemoteAddr().String()); err != nil {
		return err
	}
	client, err := c.broker.Connect(user, c.server.options.Vhost, func() {
		notify.Signal(c.committed)
	})
	if err != nil {
		return err
	}
	c.about.mechanism = mechanism
	if err := client.Register(link{c}); err != nil {
		return err
	}
	c.client = client
	c.server.options.Logger.Info("Kafka connection opened", "peer", c.socket.RemoteAddr().String(), "user", user, "vhost", client.Vhost())
	return nil
}
