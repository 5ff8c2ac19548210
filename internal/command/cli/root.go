package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// An exitCode is the error of a command that has already said what was wrong.
type exitCode int

func (code exitCode) Error() string { return fmt.Sprintf("exit code %d", int(code)) }

// Main runs the command that the process's name and arguments ask for, and returns the exit status.
func Main() int {
	root := linkedCommand(filepath.Base(os.Args[0]), os.Args[1:])
	if root == nil {
		root = rootCommand()
	}
	root.SilenceUsage, root.SilenceErrors = true, true
	err := root.Execute()
	if code, said := errors.AsType[exitCode](err); said || err == nil {
		return int(code)
	}
	fmt.Fprintln(os.Stderr, "usagi:", termsafe.Text(err.Error()))
	return 1
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "usagi", Short: "A durable message broker for RabbitMQ's clients", Version: usagi.Version}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
			err = fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName()) // the rest of -url=… may be a password
		}
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), ctlCommand(), publishCommand(), consumeCommand(), benchCommand(), migrateCommand())
	root.AddCommand(doctorCommand(), explainCommand(), dropsCommand(), auditCommand(), peekCommand(), topicCommand(), groupCommand(), clusterCommand())
	root.AddCommand(backupCommand(), restoreCommand(), checkCommand(), adminCommand())
	for _, verb := range transferVerbs {
		root.AddCommand(transferCommand(verb))
	}
	return root
}

// argCount checks the number of arguments, and shows the usage if it is wrong.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("the wrong number of arguments, %d; the usage is: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}
