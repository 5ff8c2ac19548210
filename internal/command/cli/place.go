package cli

import (
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// A place is the node and the vhost in which a client command acts.
type place struct {
	target nodeclient.Target
	vhost  string
}

func (p *place) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&p.vhost, "vhost", "p", "/", "act in `VHOST`")
	p.target.AddFlags(cmd.Flags())
	_ = cmd.RegisterFlagCompletionFunc("vhost", func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return nodeclient.Names(cmd.Context(), p.target, "vhosts"), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeFirst completes the first argument with the vhost's queues, exchanges or topics, given
// their path.
func (p *place) completeFirst(kind ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			names = nodeclient.Names(cmd.Context(), p.target, append(kind, p.vhost)...)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
