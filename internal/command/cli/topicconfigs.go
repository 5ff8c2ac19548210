package cli

import (
	"fmt"
	"net/http"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (f *topicFlags) addConfigFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.configs, "config", nil, "set one of Kafka's configs, as `NAME=VALUE`; may be repeated")
}

// alter makes a dry run first, to say what changes and what that costs.
func (f *topicFlags) alter(cmd *cobra.Command, args []string) error {
	configs, err := apitypes.ParseConfigs(f.configs)
	if err != nil {
		return err
	}
	for _, name := range f.deleted {
		if configs[name] != nil {
			return fmt.Errorf("the config %q is both set and deleted", name)
		}
		configs[name] = nil
	}
	r := f.request(http.MethodPatch, map[string]any{"configs": configs}, args[0], "configs")
	dryRun := r
	dryRun.Path = nodeclient.Path("usagi", "preview", "usagi", "topics", f.vhost, args[0], "configs")
	var found apitypes.Preview
	if err := f.call(cmd, dryRun, &found); err != nil {
		return err
	}
	out := newPrinter(cmd)
	if len(found.Changes) == 0 {
		out.line("Topic %s has those configs already.", args[0])
		return *out.err
	}
	for _, change := range found.Changes {
		for _, field := range change.Fields {
			out.line("%s", field.String())
		}
	}
	loses := found.Loss != apitypes.Loss{}
	if loses || f.dryRun {
		out.line("%s", found.Summary)
	}
	if f.dryRun {
		return *out.err
	}
	if loses && !f.yes && isTerminal(cmd.InOrStdin()) {
		if err := confirmDeletion(cmd, "those messages"); err != nil {
			return err
		}
	}
	return f.change(cmd, r, "Altered topic %s.", args[0])
}

// describeConfigs leaves out those that have their defaults.
func (out printer) describeConfigs(configs []apitypes.TopicConfig) {
	var rows []table.Row
	for _, c := range configs {
		if !c.IsDefault() {
			rows = append(rows, table.Row{c.Name, termsafe.Line(c.Value), c.Source})
		}
	}
	if rows != nil {
		out.line("")
		out.table(table.Row{"Config", "Value", "Set by"}, rows)
	}
}
