package amqp091

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
)

func serverProperties(version string) fieldtable.Table {
	var capabilities fieldtable.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.With(name, fieldtable.Bool(true))
	}
	return fieldtable.Table(nil).
		With("capabilities", fieldtable.Nested(capabilities)).
		With("platform", fieldtable.Text("usagi "+version+", "+runtime.Version())).
		With("product", fieldtable.Text(config.CompatibleProduct)).
		With(apitypes.SurveyProperty, fieldtable.Bool(true)).
		With("usagi_version", fieldtable.Text(version)).
		With("version", fieldtable.Text(config.CompatibleVersion))
}

func (c *connection) handshake() error {
	limit := c.server.options.HandshakeTimeout
	timeout := time.AfterFunc(limit, func() { c.conn.Interrupt(sockio.Hangup{Cause: fmt.Errorf("the handshake took more than %v", limit)}) })
	defer timeout.Stop()
	if err := c.greet(); err != nil {
		return err
	}
	who, err := c.logIn()
	if err != nil {
		return err
	}
	c.countsReturns = countsReturns(c.clientProperties)
	if err := c.tune(); err != nil {
		return err
	}
	open, err := expect[*amqpwire.ConnectionOpen](c, "opening")
	if err != nil {
		return err
	}
	c.session, err = session.Open(c.server.broker, c.conn, c, session.Options{
		Principal: who, Vhost: open.VirtualHost, Logger: c.server.options.Logger, Peer: c.peer(), Warnings: &c.server.warnings,
	})
	if err == nil {
		c.client = c.session.Client()
		err = c.session.Register(listed{c})
	}
	if err != nil {
		return during(amqpwire.IDConnectionOpen, err)
	}
	c.send(&amqpwire.ConnectionOpenOk{})
	c.server.options.Logger.Info("connection opened", "peer", c.peer(), "user", who.Name, "vhost", open.VirtualHost)
	return nil
}

func (c *connection) greet() error {
	size := len(amqpwire.ProtocolHeader)
	for len(c.conn.Unread) < size {
		if err := c.conn.Fill(); err != nil {
			return err
		}
	}
	header := string(c.conn.Unread[:size])
	c.conn.Unread, c.greeted = c.conn.Unread[size:], true
	if header != amqpwire.ProtocolHeader {
		_, _ = c.socket.Write([]byte(amqpwire.ProtocolHeader)) // the specification's way of saying no
		return sockio.Hangup{Cause: fmt.Errorf("it began with %q, which is not AMQP 0-9-1", header)}
	}
	// The login checks this again, but clients take a refusal at that step for a wrong password, and may give up.
	if err := c.server.broker.AwaitCatalog(); err != nil {
		return err
	}
	c.send(&amqpwire.ConnectionStart{
		VersionMinor: 9, Mechanisms: strings.Join(c.mechanisms(), " "), Locales: "en_US",
		ServerProperties: c.server.properties.With("cluster_name", fieldtable.Text(c.server.broker.ClusterName())),
	})
	return nil
}

func (c *connection) tune() error {
	channelMax, frameMax := c.server.options.ChannelMax, c.server.options.FrameMax
	c.send(&amqpwire.ConnectionTune{ChannelMax: channelMax, FrameMax: frameMax, Heartbeat: c.server.options.Heartbeat})
	ok, err := expect[*amqpwire.ConnectionTuneOk](c, "tuning")
	if err != nil {
		return err
	}
	// Zero leaves the choice to us.
	channels, frames := cmp.Or(ok.ChannelMax, channelMax), cmp.Or(ok.FrameMax, frameMax)
	const tooHigh = "negotiated %s = %d is higher than the maximum allowed value (%d)"
	switch {
	case channels > channelMax:
		return raise(amqpwire.NotAllowed, tooHigh, "channel_max", channels, channelMax)
	case frames > frameMax:
		return raise(amqpwire.NotAllowed, tooHigh, "frame_max", frames, frameMax)
	case frames < SmallestFrame:
		return raise(amqpwire.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frames, SmallestFrame)
	}
	c.channelMax, c.frameMax, c.heartbeat = int(channels), int(frames), time.Duration(ok.Heartbeat)*time.Second
	if isSet(c.clientProperties, grownProperties) {
		c.growth = maxGrowth
	}
	if c.heartbeat > 0 {
		c.conn.StartHeartbeats(c.heartbeat)
	}
	return nil
}

// expect reads the one method that may come next in the handshake.
func expect[M amqpwire.Method](c *connection, state string) (wanted M, err error) {
	for {
		frame, ok, err := c.nextFrame(c.frameMax)
		if err == nil && !ok {
			err = c.conn.Fill()
		}
		if err != nil {
			return wanted, err
		}
		if !ok || frame.Type == amqpwire.FrameHeartbeat {
			continue
		}
		m, err := connectionMethod(frame)
		if err != nil {
			return wanted, err
		}
		wanted, ok = m.(M)
		if !ok {
			return wanted, unexpected(m, state)
		}
		return wanted, nil
	}
}
