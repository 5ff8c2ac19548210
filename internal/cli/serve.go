package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi"
)

func serveCommand() *cobra.Command {
	var config usagi.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until it gets SIGTERM or SIGINT.

A new data directory starts with the vhost "/" and the user guest, with the
password guest, who may connect from loopback only.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd, config) },
	}
	cmd.Flags().StringVar(&config.DataDir, "data-dir", filepath.Join(xdg.DataHome, "usagi"), "keep definitions and messages in `DIR`")
	cmd.Flags().StringVar(&config.AMQPAddr, "amqp", usagi.DefaultAMQPAddr, "listen for AMQP 0-9-1 on `ADDR`, as host:port")
	return cmd
}

func serve(cmd *cobra.Command, config usagi.Config) error {
	if config.DataDir == "" {
		return errors.New("--data-dir is empty")
	}
	signalled, restore := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
	defer restore()
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	broker, err := usagi.Start(config)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "usagi is ready: AMQP on %s, data in %q\n", broker.AMQPAddr(), config.DataDir)
	select {
	case <-signalled.Done():
		restore() // a second signal ends the process at once, which loses nothing that was confirmed
		config.Logger.Info("stopping")
	case <-broker.Done():
	}
	return broker.Close()
}
