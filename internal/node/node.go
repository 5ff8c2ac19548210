package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/shovel"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/protocol/console"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
	"github.com/usagi-mq/usagi/internal/protocol/kafka"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// watchEvery is how often the files of the certificates are compared with those in use.
var watchEvery = 2 * time.Second

// Options are what a node needs beside its settings.
type Options struct {
	FS      vfs.FS // of the data directory; the owner's socket needs vfs.OS
	Logger  *slog.Logger
	Version string
}

// Node is a running node.
type Node struct {
	core         *broker.Broker
	logger       *slog.Logger
	listeners    []listener
	certificates map[*config.TLS]*certificates

	stopping <-chan struct{}
	stop     context.CancelFunc
	done     chan struct{}
	err      error
}

// Start recovers the data in the directory and returns once clients can connect.
func Start(settings config.Config, options Options) (_ *Node, err error) {
	n := &Node{logger: options.Logger, done: make(chan struct{})}
	report(settings, n.logger)
	warnOfLoopbackName(settings.Cluster.Address, net.ResolveTCPAddr, n.logger) // before a wait for the other nodes
	n.certificates, err = loadCertificates(settings.Listeners, n.logger)
	if err != nil {
		return nil, err
	}
	n.core, err = open(settings, options)
	if err != nil {
		return nil, err
	}
	if err := n.listen(settings.Listeners); err != nil {
		return nil, errors.Join(err, n.core.Close())
	}

	life, stop := context.WithCancel(context.Background())
	n.stopping, n.stop = life.Done(), stop
	amqpDoor := amqp091.NewServer(n.core, amqpOptions(settings, options))
	shovels := shovel.Start(n.core, shovel.Options{Logger: n.logger, Version: options.Version, Adopt: amqpDoor.Adopt, KeyPair: readKeyPair})
	httpDoor := httpapi.NewServer(n.core, httpapi.Options{
		Logger: n.logger, Version: options.Version, Listeners: n.describe(), Tunnel: amqpDoor.Adopt, Shutdown: stop,
		KafkaVhost: kafkaOptions(settings, options).Vhost, ShovelBacklog: shovels.Backlog,
		PathPrefix: settings.HTTP.PathPrefix, Headers: settings.HTTP.Headers, MaxBody: settings.HTTP.MaxBody,
		CORSOrigins: settings.HTTP.CORSOrigins, CORSMaxAge: settings.HTTP.CORSMaxAge, MetricsPerObject: settings.HTTP.MetricsPerObject,
	})
	pages := console.New(console.Options{
		LogIn: httpDoor.LogIn, Logger: n.logger, Version: options.Version,
		PathPrefix: settings.HTTP.PathPrefix, SessionTimeout: settings.HTTP.SessionTimeout,
	})
	httpDoor.Mount(pages)
	kafkaDoor := kafka.NewServer(n.core, kafkaOptions(settings, options))
	for _, l := range n.listeners {
		switch l.protocol {
		case config.AMQP:
			amqpDoor.Serve(l.Listener)
		case config.API:
			httpDoor.Serve(l.Listener)
		case config.Metrics:
			httpDoor.ServeMetrics(l.Listener)
		case config.Kafka:
			kafkaDoor.Serve(l.Listener, l.advertised(settings.Kafka), l.certificates != nil)
		}
		n.logger.Info("listening", "protocol", l.protocol, "address", l.Addr().String(), "tls", l.certificates != nil)
	}
	if options.FS == vfs.OS {
		// Not every file system can hold a socket, and clients need none.
		if socket, err := config.ListenSocket(settings.DataDir); err != nil {
			n.logger.Warn("commands can reach this node only with --url", "cause", err.Error())
		} else {
			httpDoor.ServeOwner(socket)
		}
	}
	go func() {
		defer close(n.done)
		n.watch()
		shovelsGone, awaitTransfers := shovels.Close(), pages.Close()
		n.core.Drain()
		n.err = errors.Join(httpDoor.Close(), amqpDoor.Close(), kafkaDoor.Close(), n.core.Close())
		<-shovelsGone
		awaitTransfers()
	}()
	return n, nil
}

// report logs where the settings came from, and which of them do less than they say.
func report(settings config.Config, logger *slog.Logger) {
	for _, file := range settings.Files {
		logger.Info("settings read", "file", file)
	}
	for _, notice := range settings.Notices {
		logger.Warn("a setting "+notice.Text, "setting", notice.Setting, "at", notice.Where)
	}
}

// watch returns when the node must stop.
func (n *Node) watch() {
	var tick <-chan time.Time
	if len(n.certificates) > 0 {
		tick = time.Tick(watchEvery)
	}
	for {
		select {
		case <-tick:
			for _, c := range n.certificates {
				c.reload(false)
			}
		case <-n.core.Done():
			n.stop()
			return
		case <-n.stopping:
			return
		}
	}
}

// Reload reads the certificates again. Any that are broken are logged, and the old ones stay.
func (n *Node) Reload() {
	for _, c := range n.certificates {
		c.reload(true)
	}
}

// Broker is the node's core.
func (n *Node) Broker() *broker.Broker { return n.core }

// Stopping is closed once the node has begun to stop: on Close, at a command, or on a fault.
func (n *Node) Stopping() <-chan struct{} { return n.stopping }

// Done is closed once the node has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close stops the node, and returns the fault that stopped it, if one did. It may be called again.
func (n *Node) Close() error {
	n.stop()
	<-n.done
	return n.err
}
