package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// watchEvery is how often the files of the certificates are compared with those in use.
var watchEvery = 2 * time.Second

// Options are what a node needs beside its settings.
type Options struct {
	FS      vfs.FS // of the data directory; the owner's socket needs vfs.OS
	Logger  *slog.Logger
	Version string
	// Starting and LoginBackends are as in [broker.Options].
	Starting      context.Context
	LoginBackends []auth.Backend
	// NotReady, if it is set, is told what the log is told about why the node is not ready.
	NotReady func(reason string)
	// SetLogLevel, if it is set, lets operators change the least that Logger logs.
	SetLogLevel func(slog.Level)
	// Restarts says that the owner calls [Node.Finish] and does what that asks, so that commands may reset the node or have it join.
	Restarts bool
}

// Node is a running node.
type Node struct {
	core          *broker.Broker
	logger        *slog.Logger
	listeners     []listener
	socketOptions map[*config.Protocol]socketOptions
	certificates  map[*config.TLS]*certificates
	wait          wait
	settings      config.Config
	maintenance   *maintenanceSwitch
	restart       atomic.Pointer[restart]

	life context.Context
	stop context.CancelFunc
	done chan struct{}
	err  error
}

// Start recovers the data in the directory and returns once clients can connect. A cluster's node may not be ready by then.
func Start(settings config.Config, options Options) (_ *Node, err error) {
	settings.Cluster = clusterOf(settings, options)
	n := &Node{settings: settings, logger: options.Logger, wait: wait{options: options}, done: make(chan struct{})}
	n.socketOptions = map[*config.Protocol]socketOptions{config.AMQP: amqpSocketOptions(settings, options)}
	logSettings(settings, n.logger)
	warnOfLoopbackName(settings.Cluster.Address, net.ResolveTCPAddr, n.logger) // before a wait for the other nodes
	n.certificates, err = loadCertificates(settings.Listeners, n.logger)
	if err != nil {
		return nil, err
	}
	if err := n.openWaiting(settings, options); err != nil {
		return nil, err
	}
	if err := n.listen(settings.Listeners); err != nil {
		return nil, errors.Join(err, n.core.Close())
	}

	n.life, n.stop = context.WithCancel(context.Background())
	stopServing := n.serve(settings, options)
	stopStandingBy := n.standBy()
	go func() {
		defer close(n.done)
		n.watch()
		stopStandingBy()
		n.err = stopServing()
	}()
	return n, nil
}

// logSettings logs where the settings came from, and which of them do less than they say.
func logSettings(settings config.Config, logger *slog.Logger) {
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
		case <-n.life.Done():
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
func (n *Node) Stopping() <-chan struct{} { return n.life.Done() }

// Done is closed once the node has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close stops the node, and returns the fault that stopped it, if one did. It may be called again.
func (n *Node) Close() error {
	n.stop()
	<-n.done
	return n.err
}
