package amqp

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/wire"
)

func serverProperties(version string) wire.Table {
	var capabilities wire.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.With(name, wire.Bool(true))
	}
	host, _ := os.Hostname() // only a label
	// Clients switch on the product and version, so those give the level of compatibility.
	return wire.Table(nil).
		With("capabilities", wire.Nested(capabilities)).
		With("cluster_name", wire.Text("usagi@"+host)).
		With("platform", wire.Text("usagi "+version+", "+runtime.Version())).
		With("product", wire.Text("RabbitMQ")).
		With("usagi_version", wire.Text(version)).
		With("version", wire.Text("4.2.0"))
}

func (c *connection) handshake() error {
	timeout := time.AfterFunc(handshakeTimeout, func() {
		c.interrupt(hangup{fmt.Errorf("the handshake took more than %v", handshakeTimeout)})
	})
	defer timeout.Stop()
	if err := c.greet(); err != nil {
		return err
	}
	user, err := c.logIn()
	if err != nil {
		return err
	}
	if err := c.tune(); err != nil {
		return err
	}
	open, err := expect[*wire.ConnectionOpen](c, "opening")
	if err != nil {
		return err
	}
	if c.client, err = c.server.broker.Connect(user, open.VirtualHost, c.committed); err != nil {
		return during(wire.IDConnectionOpen, err)
	}
	c.out.send(&wire.ConnectionOpenOk{})
	c.server.logger.Info("connection opened", "peer", c.peer(), "user", user, "vhost", open.VirtualHost)
	return nil
}

func (c *connection) greet() error {
	size := len(wire.ProtocolHeader)
	for len(c.in.unread) < size {
		if err := c.fill(); err != nil {
			return err
		}
	}
	header := string(c.in.unread[:size])
	c.in.unread, c.greeted = c.in.unread[size:], true
	if header != wire.ProtocolHeader {
		_, _ = c.socket.Write([]byte(wire.ProtocolHeader)) // the specification's way of saying no
		return hangup{fmt.Errorf("it began with %q, which is not AMQP 0-9-1", header)}
	}
	c.out.send(&wire.ConnectionStart{
		VersionMinor: 9, ServerProperties: c.server.properties, Mechanisms: "PLAIN AMQPLAIN", Locales: "en_US",
	})
	return nil
}

func (c *connection) logIn() (user string, err error) {
	start, err := expect[*wire.ConnectionStartOk](c, "starting")
	if err != nil {
		return "", err
	}
	value, _ := start.ClientProperties.Get("capabilities")
	capabilities, _ := value.Table()
	c.hearsCancel, c.hearsBlocked = isSet(capabilities, "consumer_cancel_notify"), isSet(capabilities, "connection.blocked")

	user, password, err := credentials(start.Mechanism, start.Response)
	if err != nil {
		return "", during(start.ID(), err)
	}
	address, isTCP := c.socket.RemoteAddr().(*net.TCPAddr)
	if err := c.server.broker.Authenticate(user, password, isTCP && address.IP.IsLoopback()); err != nil {
		refused := raise(wire.AccessRefused,
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", start.Mechanism)
		refused.secret = err.Error()
		return "", refused
	}
	return user, nil
}

func isSet(table wire.Table, name string) bool {
	value, _ := table.Get(name)
	set, _ := value.Bool()
	return set
}

// credentials reads a SASL response. Its errors never quote it, since they are logged.
func credentials(mechanism, response string) (user, password string, err error) {
	switch mechanism {
	case "PLAIN":
		// Nobody may act as another, so an identity to act as can only be the user's own.
		if parts := strings.Split(response, "\x00"); len(parts) == 3 && (parts[0] == "" || parts[0] == parts[1]) {
			return parts[1], parts[2], nil
		}
	case "AMQPLAIN":
		table, _ := wire.ParseTable([]byte(response))
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		user, hasUser := login.Text()
		if password, hasPassword := secret.Text(); hasUser && hasPassword {
			return string(user), string(password), nil
		}
	default:
		return "", "", raise(wire.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	return "", "", raise(wire.SyntaxError, "the response is not well formed for the mechanism %s", mechanism)
}

func (c *connection) tune() error {
	c.out.send(&wire.ConnectionTune{ChannelMax: channelMax, FrameMax: frameMax, Heartbeat: heartbeatSeconds})
	ok, err := expect[*wire.ConnectionTuneOk](c, "tuning")
	if err != nil {
		return err
	}
	// Zero leaves the choice to us.
	channels, frames := int(cmp.Or(ok.ChannelMax, channelMax)), int(cmp.Or(ok.FrameMax, frameMax))
	const tooHigh = "negotiated %s = %d is higher than the maximum allowed value (%d)"
	switch {
	case channels > channelMax:
		return raise(wire.NotAllowed, tooHigh, "channel_max", channels, channelMax)
	case frames > frameMax:
		return raise(wire.NotAllowed, tooHigh, "frame_max", frames, frameMax)
	case frames < frameMin:
		return raise(wire.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frames, frameMin)
	}
	c.channelMax, c.frameMax = channels, frames
	if ok.Heartbeat > 0 {
		c.startHeartbeats(time.Duration(ok.Heartbeat) * time.Second)
	}
	return nil
}

// expect reads the one method that may come next in the handshake.
func expect[M wire.Method](c *connection, state string) (wanted M, err error) {
	for {
		frame, ok, err := c.in.next(c.frameMax)
		if err == nil && !ok {
			err = c.fill()
		}
		if err != nil {
			return wanted, err
		}
		if !ok || frame.Type == wire.FrameHeartbeat {
			continue
		}
		m, err := connectionMethod(frame)
		if err != nil {
			return wanted, err
		}
		if wanted, ok = m.(M); !ok {
			return wanted, unexpected(m, state)
		}
		return wanted, nil
	}
}
