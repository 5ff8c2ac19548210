package node

import (
	"errors"
	"slices"

	"github.com/usagi-mq/usagi/internal/bridge/shovel"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/protocol/console"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
	"github.com/usagi-mq/usagi/internal/protocol/kafka"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A server speaks one of config.Protocols on any number of listeners.
type server struct {
	protocol *config.Protocol
	serve    func(listener)
	close    func() error // nil if the server of another protocol closes it
	// stopListening is nil for a server of operators, which goes on under maintenance.
	stopListening func()
}

func serverOf(servers []server, l listener) server {
	return servers[slices.IndexFunc(servers, func(s server) bool { return s.protocol == l.protocol })]
}

// serve starts the servers and the shovels. It returns the function that stops them, and then the broker.
func (n *Node) serve(settings config.Config, options Options) (stop func() error) {
	amqp := amqp091.NewServer(n.core, amqpOptions(settings, options))
	shovels := shovel.Start(n.core, shovel.Options{Logger: n.logger, Version: options.Version, Adopt: amqp.Adopt, KeyPair: readKeyPair})
	maintenance := &maintenanceSwitch{node: n, wanted: settings.Listeners}
	n.maintenance = maintenance
	apiOptions := httpapi.Options{
		Logger: n.logger, Version: options.Version, Listeners: n.describe(), Tunnel: amqp.Adopt, Shutdown: n.stop,
		SetMaintenance: maintenance.set, SetLogLevel: options.SetLogLevel,
		KafkaVhost: kafkaOptions(settings, options).Vhost, ShovelBacklog: shovels.Backlog, ClusterSize: settings.Cluster.Size,
		PathPrefix: settings.HTTP.PathPrefix, Headers: settings.HTTP.Headers, MaxBody: settings.HTTP.MaxBody,
		CORSOrigins: settings.HTTP.CORSOrigins, CORSMaxAge: settings.HTTP.CORSMaxAge, MetricsPerObject: settings.HTTP.MetricsPerObject,
	}
	if options.Restarts {
		apiOptions.Reset, apiOptions.Join = n.reset, n.join
	}
	api := httpapi.NewServer(n.core, apiOptions)
	pages := console.New(console.Options{
		LogIn: api.LogIn, Logger: n.logger, Version: options.Version,
		PathPrefix: settings.HTTP.PathPrefix, SessionTimeout: settings.HTTP.SessionTimeout,
	})
	api.Mount(pages)
	kafkaServer := kafka.NewServer(n.core, kafkaOptions(settings, options))

	// They are closed in this order. The API comes first because it hands connections to the AMQP server.
	servers := []server{
		{config.API, func(l listener) { api.Serve(l.Listener) }, api.Close, nil},
		{config.Metrics, func(l listener) { api.ServeMetrics(l.Listener) }, nil, nil},
		{config.AMQP, func(l listener) { amqp.Serve(l.Listener) }, amqp.Close, amqp.StopListening},
		{config.Kafka, func(l listener) { kafkaServer.Serve(l.Listener, l.kafkaEndpoint()) }, kafkaServer.Close, kafkaServer.StopListening},
	}
	maintenance.servers = servers
	maintenance.mu.Lock() // no request may switch it before every listener is served
	defer maintenance.mu.Unlock()
	for _, l := range n.listeners {
		serverOf(servers, l).serve(l)
		n.logger.Info("listening", "protocol", l.protocol.Name, "address", l.Addr().String(), "tls", l.certificates != nil)
	}
	if options.FS == vfs.OS {
		// Not every file system can hold a socket, and clients need none.
		if socket, err := config.ListenSocket(settings.DataDir); err != nil {
			n.logger.Warn("commands can reach this node only with --url", "cause", err.Error())
		} else {
			api.ServeOwner(socket)
		}
	}

	return func() (err error) {
		maintenance.retire()
		shovelsGone, awaitTransfers := shovels.Close(), pages.Close()
		n.core.Drain()
		for _, s := range servers {
			if s.close != nil {
				err = errors.Join(err, s.close())
			}
		}
		err = errors.Join(err, n.core.Close())
		<-shovelsGone
		awaitTransfers()
		return err
	}
}
