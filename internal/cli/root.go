// Package cli is the commands of the usagi binary. Results go to standard output, the log and
// progress to standard error, and a failure exits non-zero with its cause.
package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi"
)

// Main runs the command that the process's arguments name, and returns the exit status.
func Main() int {
	root := &cobra.Command{
		Use:           "usagi",
		Short:         "A durable message broker for RabbitMQ's clients",
		Version:       usagi.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), benchCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "usagi:", err)
		return 1
	}
	return 0
}
