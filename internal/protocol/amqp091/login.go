package amqp091

import (
	"bytes"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (c *connection) logIn() (who catalog.Principal, err error) {
	start, err := expect[*amqpwire.ConnectionStartOk](c, "starting")
	if err != nil {
		return who, err
	}
	value, _ := start.ClientProperties.Get("capabilities")
	capabilities, _ := value.Table()
	c.hearsCancel, c.hearsBlocked = isSet(capabilities, "consumer_cancel_notify"), isSet(capabilities, "connection.blocked")

	c.mechanism, c.clientProperties = start.Mechanism, bytes.Clone(start.ClientProperties)
	if !slices.Contains(c.mechanisms(), c.mechanism) {
		return who, during(start.ID(), raise(amqpwire.CommandInvalid, "unknown authentication mechanism '%s'", c.mechanism))
	}
	if err := c.server.broker.AwaitCatalog(); err != nil {
		return who, err
	}
	if c.adoptedAs != nil {
		return *c.adoptedAs, nil
	}
	return c.runSASL(start)
}

// runSASL carries each challenge in connection.secure, until the login is accepted or refused.
func (c *connection) runSASL(start *amqpwire.ConnectionStartOk) (nobody catalog.Principal, _ error) {
	exchange := c.server.broker.Auth().Begin(audit.AMQP, c.mechanism, c.socket.RemoteAddr().String())
	exchange.Proxied = listener.IsProxied(c.socket)
	if certificate := c.certificate(); certificate != nil {
		exchange.CertificateUser = c.server.options.CertificateUser(certificate)
	}
	for method, response := start.ID(), start.Response; ; {
		challenge, done, err := exchange.Respond([]byte(response))
		switch {
		case errors.Is(err, auth.ErrMalformed):
			return nobody, during(method, raise(amqpwire.SyntaxError, "the response is not well formed for the mechanism %s", c.mechanism))
		case err != nil:
			refused := raise(amqpwire.AccessRefused,
				"Login was refused using authentication mechanism %s. For details see the broker logfile.", c.mechanism)
			refused.secret = err.Error()
			return nobody, refused
		case done:
			return exchange.Principal(), nil
		}
		c.send(&amqpwire.ConnectionSecure{Challenge: string(challenge)})
		next, err := expect[*amqpwire.ConnectionSecureOk](c, "securing")
		if err != nil {
			return nobody, err
		}
		method, response = next.ID(), next.Response
	}
}

// mechanisms are those that this client may use.
func (c *connection) mechanisms() []string {
	if c.adoptedAs != nil {
		return []string{auth.External}
	}
	return slices.DeleteFunc(slices.Clone(c.server.options.Mechanisms), func(m string) bool { return m == auth.External && c.certificate() == nil })
}

func (c *connection) certificate() *x509.Certificate {
	return listener.PeerOf(c.socket).VerifiedCertificate()
}

func isSet(table fieldtable.Table, name string) bool {
	value, _ := table.Get(name)
	set, _ := value.Bool()
	return set
}
