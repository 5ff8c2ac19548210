package amqp091

import (
	"crypto/x509"
	"log/slog"
	"time"

	"github.com/usagi-mq/usagi/internal/base/certname"
	"github.com/usagi-mq/usagi/internal/broker/auth"
)

// Options configure a Server. Start from DefaultOptions.
type Options struct {
	Logger  *slog.Logger
	Version string // the release that clients are told about

	// These three are offered to clients, who may ask for less.
	Heartbeat  uint16 // in seconds; zero proposes none
	FrameMax   uint32 // from SmallestFrame to LargestFrame
	ChannelMax uint16 // at least 1

	HandshakeTimeout time.Duration // covers TLS and the login too
	ConsumerMax      int           // on a channel; zero for no limit

	// Prefetch is that of a channel's consumers until its client sets one, or zero for no limit. With GlobalPrefetch it also
	// limits them all together.
	Prefetch       int
	GlobalPrefetch bool

	// Mechanisms are offered in this order, but External only to a client with a verified certificate.
	Mechanisms []string
	// CertificateUser names the user whom such a certificate stands for, or nobody.
	CertificateUser func(*x509.Certificate) string
}

// DefaultOptions are RabbitMQ's defaults.
func DefaultOptions(logger *slog.Logger, version string) Options {
	return Options{
		Logger: logger, Version: version, Heartbeat: 60, FrameMax: LargestFrame, ChannelMax: 2047,
		HandshakeTimeout: 10 * time.Second, Mechanisms: []string{auth.Plain, auth.AMQPlain}, CertificateUser: certname.Subject,
	}
}
