package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

type topicCopyFlags struct {
	topicFlags
	from, to, as, shovel string
	once                 bool
}

func topicCopyCommand() *cobra.Command {
	f := new(topicCopyFlags)
	cmd := &cobra.Command{
		Use: "copy NAME", Short: "Start a shovel that copies a topic to or from another usagi", Args: argCount(1, 1),
		ValidArgsFunction: f.completeFirst("usagi", "topics"), RunE: f.run,
		Example: `  usagi topic copy orders --to amqps://shovel:PASSWORD@west.example.com
  usagi topic copy orders --as orders-backup --once`,
	}
	cmd.Flags().StringVar(&f.from, "from", "", "read it at the broker with this `URI` (or USAGI_COPY_FROM), and not here")
	cmd.Flags().StringVar(&f.to, "to", "", "write it at the broker with this `URI` (or USAGI_COPY_TO), and not here")
	cmd.Flags().StringVar(&f.as, "as", "", "call the copy `NAME`")
	cmd.Flags().StringVar(&f.shovel, "shovel", "", "call the shovel `NAME` (default the copy's)")
	cmd.Flags().BoolVar(&f.once, "once", false, "copy only what the topic has now, and then delete the shovel")
	f.scope.addFlags(cmd)
	return cmd
}

func (f *topicCopyFlags) run(cmd *cobra.Command, args []string) error {
	here, copied := "amqp:///"+url.PathEscape(f.vhost), cmp.Or(f.as, args[0])
	value := map[string]any{
		"src-uri": cmp.Or(f.from, os.Getenv("USAGI_COPY_FROM"), here), "src-topic": args[0],
		"dest-uri": cmp.Or(f.to, os.Getenv("USAGI_COPY_TO"), here), "dest-topic": copied,
	}
	if f.once {
		value["src-delete-after"] = "queue-length"
	}
	if value["src-uri"] == here { // a shovel would wait for it, and so hide a typing error
		if err := f.call(cmd, f.request(http.MethodGet, nil, args[0]), nil); err != nil {
			return err
		}
	}
	name := cmp.Or(f.shovel, copied)
	var shovels []apitypes.ShovelInfo
	if err := f.call(cmd, nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("shovels", f.vhost)}, &shovels); err != nil {
		return err
	}
	if slices.ContainsFunc(shovels, func(s apitypes.ShovelInfo) bool { return s.Name == name }) {
		return fmt.Errorf("there is a shovel %q already: delete it with 'usagi ctl delete_shovel', or give this one another name with --shovel", name)
	}
	path := nodeclient.Path("parameters", definitions.ShovelComponent, f.vhost, name)
	define := nodeclient.Request{Method: http.MethodPut, Path: path, Body: map[string]any{"value": value}}
	return f.change(cmd, define, "Started the shovel %s. 'usagi ctl shovel_status' says how it is doing.", name)
}
