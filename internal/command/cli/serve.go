package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func serveCommand() *cobra.Command {
	var readFlags func() (config.Flags, error)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until it gets SIGTERM or SIGINT. SIGHUP reloads certificates and
reopens the log file.

Each flag has a variable, such as USAGI_DATA_DIR for --data-dir. Flags beat the
environment (those, RABBITMQ_DEFAULT_USER and the like), which beats the files,
in rabbitmq.conf's syntax, in /etc/rabbitmq and /etc/usagi.

A new data directory starts with the vhost "/" and the user guest, with the
password guest, who may connect from loopback only.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags, err := readFlags()
			if err != nil {
				return err
			}
			settings, err := config.Load(config.ThisMachine(), flags)
			if err != nil {
				return err
			}
			return serve(cmd, settings, func() {})
		},
	}
	readFlags = addServeFlags(cmd.Flags())
	return cmd
}

// serve runs a node until it stops. It calls started when the node is ready, and before that whenever it waits for other nodes.
func serve(cmd *cobra.Command, settings config.Config, started func()) error {
	signalled, stopSignals := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
	defer stopSignals()
	context.AfterFunc(signalled, stopSignals) // a second signal ends the process at once, which loses nothing that was confirmed
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	log, err := node.OpenLog(settings.Log, cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer log.Release()
	removePIDFile := writePIDFile(settings, log.Logger)
	defer removePIDFile()
	p := process{out: cmd.OutOrStdout(), log: log, signalled: signalled, hangups: hangups, started: started}
	err = p.runNodes(settings)
	if record.IsDamage(err) {
		err = fmt.Errorf("%w; 'usagi check' says what that costs, and how to go on", err)
	}
	if err != nil && settings.Log.Path != "" { // whoever reads the file may not see standard error
		log.Error("stopped", "cause", err.Error())
	}
	return err
}

// A process is what outlasts a node that a command restarts.
type process struct {
	out       io.Writer
	log       *node.Log
	signalled context.Context
	hangups   <-chan os.Signal
	started   func()
}

// runNodes starts the node, and again whenever a command asks for that.
func (p process) runNodes(settings config.Config) error {
	for next := settings; ; {
		n, err := p.start(next)
		switch {
		case p.signalled.Err() != nil && errors.Is(err, context.Canceled):
			p.log.Info("stopped before it was ready")
			return nil
		case err != nil && !slices.Equal(next.Cluster.Join, settings.Cluster.Join):
			p.log.Error("cannot join the cluster, so the node starts by its own settings", "cause", err.Error())
			next = settings
			continue
		case err != nil:
			return err
		}
		p.attend(n, settings.DataDir)
		again, cluster, err := n.Finish()
		if !again || p.signalled.Err() != nil {
			return err
		}
		next = settings
		if cluster.Address != "" {
			next.Cluster = cluster
		}
	}
}

func (p process) start(settings config.Config) (*node.Node, error) {
	return node.Start(settings, node.Options{
		FS: vfs.OS, Logger: p.log.Logger, Version: usagi.Version, Starting: p.signalled, SetLogLevel: p.log.SetLevel, Restarts: true,
		NotReady: func(reason string) {
			tellSystemd(p.log, "STATUS="+strings.ReplaceAll(reason, "\n", " "))
			p.started()
		},
	})
}

// attend announces a node when it is ready, and returns when it is to stop.
func (p process) attend(n *node.Node, dataDir string) {
	running, stop := context.WithCancel(p.signalled)
	var attending sync.WaitGroup
	attending.Go(func() {
		if n.AwaitReady(running) {
			fmt.Fprintf(p.out, "usagi is ready: %sdata in %q\n", addresses(n), dataDir)
			tellSystemd(p.log, daemon.SdNotifyReady)
			p.started()
		}
	})
	attending.Go(func() { limitHeap(running, func() int64 { return n.Broker().Alarms().Resources().MemoryWatermark }) })
	attending.Go(func() { paceCollector(running, n.Broker().Crowded()) })
	reloadUntilStopped(running, p.hangups, n, p.log)
	stop()
	attending.Wait()
	p.log.Info("stopping")
	if !n.Restarting() {
		tellSystemd(p.log, daemon.SdNotifyStopping)
	}
}

func addresses(n *node.Node) (text string) {
	for _, protocol := range config.Protocols {
		if addr, _ := n.Addr(protocol); addr != nil {
			text += fmt.Sprintf("%s on %s, ", protocol, addr)
		}
	}
	return text
}

func reloadUntilStopped(signalled context.Context, hangups <-chan os.Signal, n *node.Node, log *node.Log) {
	for {
		select {
		case <-hangups:
			log.Release()
			n.Reload()
			log.Info("reloaded the certificates and the log file; other settings need a restart")
		case <-signalled.Done():
			return
		case <-n.Stopping():
			return
		}
	}
}

// tellSystemd does nothing unless systemd has asked to be told.
func tellSystemd(log *node.Log, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn("cannot notify systemd", "cause", err.Error())
	}
}
