package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// queryFlags are those of a command that queries the node, and prints the response for people or as JSON.
type queryFlags struct {
	scope
	asJSON bool
}

func (f *queryFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON, as the HTTP API gives it")
	f.scope.addFlags(cmd)
}

// addFlagsForAll is addFlags for a command that covers every vhost unless one is named.
func (f *queryFlags) addFlagsForAll(cmd *cobra.Command) {
	f.addFlags(cmd)
	flag := cmd.Flags().Lookup("vhost")
	f.vhost, flag.DefValue, flag.Usage = "", "", "only in `VHOST`"
}

// reportPath is the path of a report for the named vhost, or for all.
func (f *queryFlags) reportPath(report string) string {
	if f.vhost == "" {
		return nodeclient.Path("usagi", report)
	}
	return nodeclient.Path("usagi", report, f.vhost)
}

// fetchAndPrint makes one call, and prints its response.
func fetchAndPrint[T any](cmd *cobra.Command, f *queryFlags, r nodeclient.Request, show func(printer, T)) (reply T, err error) {
	if err := f.call(cmd, r, &reply); err != nil {
		return reply, err
	}
	return reply, printReply(cmd, f.asJSON, reply, show)
}

func (f *queryFlags) call(cmd *cobra.Command, r nodeclient.Request, reply any) error {
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	return f.reword(node.Do(cmd.Context(), r, reply))
}

func printReply[T any](cmd *cobra.Command, asJSON bool, reply T, show func(printer, T)) error {
	out := newPrinter(cmd)
	if asJSON {
		out.json(reply, "\n")
	} else {
		show(out, reply)
	}
	return *out.err
}

// reword replaces RabbitMQ's two ways of saying that there is no such vhost.
func (f *queryFlags) reword(err error) error {
	if nodeclient.IsNotFound(err) && f.vhost != "" && (err.Error() == "Not Found" || err.Error() == "vhost_not_found") {
		return fmt.Errorf("no vhost '%s'", f.vhost)
	}
	return err
}
