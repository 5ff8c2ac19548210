// Package usagi runs a message broker inside a Go program or test. Clients speak AMQP 0-9-1 to
// it, as they would to RabbitMQ.
//
//	broker, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0"})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer broker.Close()
//	conn, err := amqp.Dial(broker.AMQPURL())
package usagi

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/url"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Version is this release of usagi.
const Version = "0.1.0"

// DefaultAMQPAddr is AMQP's port on every interface.
const DefaultAMQPAddr = ":5672"

// Config says where a broker keeps its data and where it listens. Nothing is taken from the
// environment, or from /etc.
type Config struct {
	// DataDir is required. It is created if need be, and only one broker at a time can use it.
	DataDir string
	// AMQPAddr is a host and port. Port 0 picks a free one. If it is empty, the ConfigFile's
	// listeners hold, or else [DefaultAMQPAddr].
	AMQPAddr string
	// HTTPAddr is the same for the management API. If it is empty, there is none without TLS.
	HTTPAddr string
	// ConfigFile, if it is set, is read as a rabbitmq.conf. Its log goes to Logger all the same.
	ConfigFile string
	// Logger gets the broker's log. If it is nil, there is none.
	Logger *slog.Logger
	// KafkaAddr is like AMQPAddr, for Kafka's clients. If it is empty, the ConfigFile's listeners hold, if any.
	KafkaAddr string
	// Name is the node's. If it is empty, that is rabbit@ and the host's name.
	Name string
	// ClusterAddr is like KafkaAddr, for the other nodes of a cluster. It needs a secret.
	ClusterAddr string
	// ClusterSecret has at least 16 characters, and is the same on all nodes: the text of the file that
	// "usagi serve" is given as --cluster-secret-file.
	ClusterSecret string
	// Join is the ClusterAddr of a member of the cluster to join, or several with commas between.
	Join string
}

// Broker is a running broker. A new one has the vhost "/" and the user guest, with the password
// guest, who may connect from loopback only.
type Broker struct {
	node     *node.Node
	settings config.Config
}

// Start recovers the data in the directory and returns once clients can connect.
func Start(c Config) (*Broker, error) {
	if c.DataDir == "" {
		return nil, errors.New("usagi: Config.DataDir is empty")
	}
	bare := config.Machine{Getenv: func(string) string { return "" }}
	settings, err := config.Load(bare, config.Flags{
		Config: c.ConfigFile, DataDir: c.DataDir,
		Listen: config.Addresses{config.AMQP: c.AMQPAddr, config.API: cmp.Or(c.HTTPAddr, config.None), config.Kafka: c.KafkaAddr},
		Name:   c.Name, Cluster: config.ClusterFlags{Address: c.ClusterAddr, Secret: c.ClusterSecret, Join: []string{c.Join}},
	})
	if err != nil {
		return nil, err
	}
	n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), Version: Version})
	if err != nil {
		return nil, err
	}
	return &Broker{n, settings}, nil
}

// AMQPAddr is the host and port on which the broker listens.
func (b *Broker) AMQPAddr() string { return b.addr(config.AMQP) }

// HTTPAddr is the host and port of the management API, or empty.
func (b *Broker) HTTPAddr() string { return b.addr(config.API) }

// KafkaAddr is the host and port for Kafka's clients, or empty.
func (b *Broker) KafkaAddr() string { return b.addr(config.Kafka) }

// AMQPURL is where a client on this machine logs in as the default user.
func (b *Broker) AMQPURL() string {
	return b.url(config.AMQP, "amqp", "/"+url.PathEscape(b.settings.Seed.Vhost))
}

// HTTPURL is the same for the management API, which is under /api there, or empty.
func (b *Broker) HTTPURL() string { return b.url(config.API, "http", b.settings.HTTP.PathPrefix) }

func (b *Broker) addr(protocol *config.Protocol) string {
	if addr, _ := b.node.Addr(protocol); addr != nil {
		return addr.String()
	}
	return ""
}

func (b *Broker) url(protocol *config.Protocol, scheme, path string) string {
	listening, secure := b.node.Addr(protocol)
	if listening == nil {
		return ""
	}
	if secure {
		scheme += "s"
	}
	seed := b.settings.Seed
	user := url.UserPassword(cmp.Or(seed.User, broker.DefaultUser), cmp.Or(seed.Password, broker.DefaultPassword))
	return (&url.URL{Scheme: scheme, User: user, Host: reachable(*listening)}).String() + path
}

func reachable(addr net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return addr.String()
}

// Done is closed once the broker has stopped. It stops by itself only at an operator's command, or
// on a fault that it cannot safely outlive, such as a failed sync or a damaged file. Close then
// returns that fault.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Close closes every connection with the reply code 320, saves the broker's state and frees its
// directory. It may be called more than once.
func (b *Broker) Close() error { return b.node.Close() }
