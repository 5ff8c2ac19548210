package cli

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/rabbitadmin"
	"github.com/usagi-mq/usagi/internal/command/rabbitctl"
)

// linkedTools are RabbitMQ's tools that the binary acts as, when it is run through a symbolic link of that name.
var linkedTools = map[string]func(name string) *rabbitctl.Tool{
	"rabbitmqctl":          rabbitctl.Control,
	"rabbitmq-diagnostics": rabbitctl.Control,
	"rabbitmq-plugins":     rabbitctl.Plugins,
	"rabbitmq-queues":      rabbitctl.Queues,
	"rabbitmq-upgrade":     rabbitctl.Upgrade,
}

func ctlCommand() *cobra.Command {
	cmd := toolCommand("ctl VERB", rabbitctl.Control("usagi ctl"))
	cmd.Short = "Administer a node, with the verbs of rabbitmqctl"
	cmd.Long = cmd.Short + ". 'usagi ctl help' lists them."
	return cmd
}

// adminCommand is what the script at /cli/rabbitmqadmin runs.
func adminCommand() *cobra.Command {
	cmd := plainCommand(rabbitadmin.Name, rabbitadmin.Run)
	cmd.Hidden = true
	return cmd
}

// linkedCommand is nil unless name is that of one of RabbitMQ's programs.
func linkedCommand(name string, args []string) *cobra.Command {
	var cmd *cobra.Command
	switch tool := linkedTools[name]; {
	case name == rabbitServerName:
		return rabbitServerCommand(args)
	case name == rabbitadmin.Name:
		cmd = plainCommand(name, rabbitadmin.Run)
	case tool != nil:
		cmd = toolCommand(name, tool(name))
	default:
		return nil
	}
	// Not knowing the tool's options, cobra could take a vhost called completion for its own command.
	cmd.CompletionOptions.DisableDefaultCmd = slices.Index(args, "completion") != 0
	return cmd
}

// plainCommand leaves the arguments to a program whose rules and errors are RabbitMQ's.
func plainCommand(use string, run func(ctx context.Context, args []string, in io.Reader, out, errs io.Writer) int) *cobra.Command {
	return &cobra.Command{
		Use: use, DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if code := run(cmd.Context(), args, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()); code != 0 {
				return exitCode(code)
			}
			return nil
		},
	}
}

// toolCommand is a plainCommand with completion.
func toolCommand(use string, tool *rabbitctl.Tool) *cobra.Command {
	cmd := plainCommand(use, tool.Run)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, words []string, begun string) ([]cobra.Completion, cobra.ShellCompDirective) {
		candidates, files := tool.Complete(cmd.Context(), words, begun)
		if files {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return candidates, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}
