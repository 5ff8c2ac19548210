package cli

import (
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// A scope is the node and the vhost in which a client command acts.
type scope struct {
	target nodeclient.Target
	vhost  string
}

func (s *scope) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.vhost, "vhost", "p", "/", "act in `VHOST`")
	s.target.AddFlags(cmd.Flags())
	_ = cmd.RegisterFlagCompletionFunc("vhost", func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return nodeclient.Names(cmd.Context(), s.target, "vhosts"), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeFirst completes the first argument with the vhost's queues, exchanges or topics, given
// their path.
func (s *scope) completeFirst(kind ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			names = nodeclient.Names(cmd.Context(), s.target, append(kind, s.vhost)...)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
