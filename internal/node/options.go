package node

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/certname"
	sockets "github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/protocol/kafka"
)

func amqpOptions(settings config.Config, options Options) amqp091.Options {
	o := amqp091.DefaultOptions(options.Logger, options.Version)
	if least := settings.Log.Connections; least > slog.LevelInfo {
		o.Logger = slog.New(atLeast{options.Logger.Handler(), least})
	}
	if settings.Heartbeat != nil {
		o.Heartbeat = uint16(*settings.Heartbeat)
	}
	o.FrameMax, o.ChannelMax = cmp.Or(uint32(settings.FrameMax), o.FrameMax), cmp.Or(uint16(settings.ChannelMax), o.ChannelMax)
	o.HandshakeTimeout, o.ConsumerMax = cmp.Or(settings.HandshakeTimeout, o.HandshakeTimeout), settings.ConsumerMax
	o.Prefetch, o.GlobalPrefetch = settings.Prefetch, settings.GlobalPrefetch
	if settings.Mechanisms != nil {
		o.Mechanisms = settings.Mechanisms
	}
	o.CertificateUser = func(c *x509.Certificate) string { return userOf(c, settings.CertificateUser) }
	return o
}

// socketOptions are those of a protocol's listeners.
type socketOptions struct {
	tcp   sockets.TCPOptions
	proxy *sockets.ProxyOptions // nil if clients come directly
}

func amqpSocketOptions(settings config.Config, options Options) socketOptions {
	o := socketOptions{tcp: settings.TCP}
	if settings.ProxyProtocol {
		common, clustered := amqpOptions(settings, options), settings.Cluster.Address != ""
		o.proxy = &sockets.ProxyOptions{Logger: common.Logger, Timeout: common.HandshakeTimeout, Quota: sockets.NewDescriptorQuota(options.Logger, clustered)}
	}
	return o
}

func kafkaOptions(settings config.Config, options Options) kafka.Options {
	common := amqpOptions(settings, options)
	if !slices.Contains(common.Mechanisms, auth.External) {
		common.CertificateUser = nil
	}
	return kafka.Options{
		Logger: common.Logger, HandshakeTimeout: common.HandshakeTimeout,
		CertificateUser: common.CertificateUser, AnonymousUser: settings.Kafka.AnonymousUser,
		Vhost:            cmp.Or(settings.Kafka.Vhost, settings.Seed.Vhost, broker.DefaultVhost),
		AutoCreateTopics: !settings.TopicCreation.NotByUse, Partitions: settings.TopicCreation.Partitions,
		MaxTransactionTimeout:  settings.MaxTransactionTimeout,
		ConsumerSessionTimeout: time.Duration(settings.ConsumerSessionMillis) * time.Millisecond,
	}
}

func (l listener) kafkaEndpoint() kafka.Endpoint {
	return kafka.Endpoint{Name: l.name, Advertised: l.advertised, Secure: l.certificates != nil}
}

func userOf(c *x509.Certificate, rule config.CertificateUser) string {
	switch rule.From {
	case config.CommonName:
		return certname.CommonName(c)
	case config.DNSName:
		return nth(c.DNSNames, rule.Index)
	case config.Email:
		return nth(c.EmailAddresses, rule.Index)
	case config.URI:
		return nth(c.URIs, rule.Index)
	case config.IPAddress:
		return nth(c.IPAddresses, rule.Index)
	}
	return certname.Subject(c)
}

func nth[T any](names []T, i int) string {
	if i >= len(names) {
		return ""
	}
	return fmt.Sprint(names[i])
}
