package amqp091

import (
	"bytes"
	"crypto/x509"
	"errors"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func (c *connection) logIn() (user string, err error) {
	start, err := expect[*amqpwire.ConnectionStartOk](c, "starting")
	if err != nil {
		return "", err
	}
	value, _ := start.ClientProperties.Get("capabilities")
	capabilities, _ := value.Table()
	c.hearsCancel, c.hearsBlocked = isSet(capabilities, "consumer_cancel_notify"), isSet(capabilities, "connection.blocked")

	c.mechanism, c.clientProperties = start.Mechanism, bytes.Clone(start.ClientProperties)
	if !slices.Contains(c.mechanisms(), c.mechanism) {
		return "", during(start.ID(), raise(amqpwire.CommandInvalid, "unknown authentication mechanism '%s'", c.mechanism))
	}
	if err := c.server.broker.AwaitCatalog(); err != nil {
		return "", err
	}
	peer := c.socket.RemoteAddr().String()
	switch {
	case c.vouchedFor != nil:
		return *c.vouchedFor, nil
	case c.mechanism == External:
		user = c.server.options.CertificateUser(c.certificate())
		if user == "" {
			err = errors.New("the certificate lacks the name that ssl_cert_login_from asks for")
		} else {
			err = c.server.broker.Recognise(user, listener.IsLoopback(peer))
		}
	default:
		var password string
		user, password, err = credentials(c.mechanism, start.Response)
		if err != nil {
			return "", during(start.ID(), err)
		}
		err = c.server.broker.Authenticate(user, password, peer)
	}
	if err != nil {
		refused := raise(amqpwire.AccessRefused,
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", c.mechanism)
		refused.secret = err.Error()
		return "", refused
	}
	return user, nil
}

// mechanisms are those that this client may use.
func (c *connection) mechanisms() []string {
	if c.vouchedFor != nil {
		return []string{External}
	}
	return slices.DeleteFunc(slices.Clone(c.server.options.Mechanisms), func(m string) bool { return m == External && c.certificate() == nil })
}

// certificate is the client's, if it has one that was verified.
func (c *connection) certificate() *x509.Certificate {
	if state := listener.TLSState(c.socket); state != nil && len(state.VerifiedChains) > 0 {
		return state.PeerCertificates[0]
	}
	return nil
}

func isSet(table fieldtable.Table, name string) bool {
	value, _ := table.Get(name)
	set, _ := value.Bool()
	return set
}

// credentials reads a SASL response. Its errors never quote it, since they are logged.
func credentials(mechanism, response string) (user, password string, err error) {
	switch mechanism {
	case Plain:
		// Nobody may act as another, so an identity to act as can only be the user's own.
		if parts := strings.Split(response, "\x00"); len(parts) == 3 && (parts[0] == "" || parts[0] == parts[1]) {
			return parts[1], parts[2], nil
		}
	case AMQPlain:
		table, _ := fieldtable.ParseTable([]byte(response))
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		user, hasUser := login.Text()
		if password, hasPassword := secret.Text(); hasUser && hasPassword {
			return string(user), string(password), nil
		}
	}
	return "", "", raise(amqpwire.SyntaxError, "the response is not well formed for the mechanism %s", mechanism)
}
