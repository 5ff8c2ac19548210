package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// An inquiry is a command that asks the node a question, and prints the answer for people or as JSON.
type inquiry struct {
	place
	asJSON bool
}

func (i *inquiry) addFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&i.asJSON, "json", false, "print JSON, as the HTTP API gives it")
	i.place.addFlags(cmd)
}

// addFlagsForAll is addFlags for a command that covers every vhost unless one is named.
func (i *inquiry) addFlagsForAll(cmd *cobra.Command) {
	i.addFlags(cmd)
	flag := cmd.Flags().Lookup("vhost")
	i.vhost, flag.DefValue, flag.Usage = "", "", "only in `VHOST`"
}

// inVhosts is the path of an answer for the named vhost, or for all.
func (i *inquiry) inVhosts(answer string) string {
	if i.vhost == "" {
		return nodeclient.Path("usagi", answer)
	}
	return nodeclient.Path("usagi", answer, i.vhost)
}

// ask makes one call, and prints its answer.
func ask[T any](cmd *cobra.Command, i *inquiry, r nodeclient.Request, show func(screen, T)) (reply T, err error) {
	if err := i.call(cmd, r, &reply); err != nil {
		return reply, err
	}
	return reply, present(cmd, i, reply, show)
}

func (i *inquiry) call(cmd *cobra.Command, r nodeclient.Request, reply any) error {
	node, err := nodeclient.New(i.target)
	if err != nil {
		return err
	}
	defer node.Close()
	return i.reword(node.Do(cmd.Context(), r, reply))
}

func present[T any](cmd *cobra.Command, i *inquiry, reply T, show func(screen, T)) error {
	s := newScreen(cmd)
	if i.asJSON {
		s.json(reply, "\n")
	} else {
		show(s, reply)
	}
	return *s.err
}

// reword replaces RabbitMQ's two ways of saying that there is no such vhost.
func (i *inquiry) reword(err error) error {
	if nodeclient.IsNotFound(err) && i.vhost != "" && (err.Error() == "Not Found" || err.Error() == "vhost_not_found") {
		return fmt.Errorf("no vhost '%s'", i.vhost)
	}
	return err
}
