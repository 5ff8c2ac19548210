package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/migrate"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// These flags are for only one kind of source.
var (
	kafkaOnlyFlags  = []string{"from-kafka", "from-user", "from-sasl", "from-tls", "from-cert-file", "from-key-file", "topic"}
	rabbitOnlyFlags = []string{"from-amqp", "from-http", "batch", "skip-unsupported", "messages-only", "shovels", "risk-limit-zero", "keep-queues"}
)

func (f *migrateFlags) addKafkaFlags(flags *pflag.FlagSet) {
	source := &f.kafka.Source
	flags.StringVar(&source.Brokers, "from-kafka", "", "copy from the Kafka at `HOST:PORT`, or several with commas (or USAGI_FROM_KAFKA)")
	flags.StringVar(&source.User, "from-user", "", "log in to Kafka as `NAME`, with the password in USAGI_FROM_PASSWORD")
	flags.StringVar(&source.Mechanism, "from-sasl", "", "log in by `MECHANISM`: PLAIN, the default, SCRAM-SHA-256 or SCRAM-SHA-512")
	flags.BoolVar(&source.TLS, "from-tls", false, "reach Kafka with TLS, which any of the flags for its files implies")
	flags.StringVar(&source.CertFile, "from-cert-file", "", "show Kafka the certificate in `FILE`")
	flags.StringVar(&source.KeyFile, "from-key-file", "", "the `FILE` with that certificate's key, if it is another")
	flags.StringArrayVarP(&f.kafka.Topics, "topic", "t", nil, "copy only the topic `NAME` from Kafka; may be repeated")
}

// isFromKafka goes by the flags, and by the variables only if those leave it open.
func (f *migrateFlags) isFromKafka(cmd *cobra.Command) (bool, error) {
	firstGiven := func(names []string) string {
		for _, name := range names {
			if cmd.Flags().Changed(name) {
				return name
			}
		}
		return ""
	}
	switch kafka, rabbit := firstGiven(kafkaOnlyFlags), firstGiven(rabbitOnlyFlags); {
	case kafka != "" && rabbit != "":
		return false, fmt.Errorf("--%s is for Kafka and --%s for RabbitMQ: a run has one source", kafka, rabbit)
	case kafka != "" || rabbit != "":
		return kafka != "", nil
	case os.Getenv("USAGI_FROM_KAFKA") != "" && os.Getenv("USAGI_FROM_AMQP") != "":
		return false, errors.New("USAGI_FROM_KAFKA and USAGI_FROM_AMQP are both set, and a run has one source: unset one")
	}
	return os.Getenv("USAGI_FROM_KAFKA") != "", nil
}

func (f *migrateFlags) runKafka(ctx context.Context, cmd *cobra.Command, node *nodeclient.API) error {
	o := f.kafka
	o.Source.Brokers, o.Source.Password, o.Source.CAFile = cmp.Or(o.Source.Brokers, os.Getenv("USAGI_FROM_KAFKA")), os.Getenv("USAGI_FROM_PASSWORD"), f.CAFile
	o.Wait, o.DryRun, o.Overwrite = f.Wait, f.DryRun, f.Overwrite
	if len(f.Vhosts) > 1 {
		return errors.New("the topics of a Kafka go to one vhost, so give --vhost only once")
	}
	o.Vhost = cmp.Or(f.Vhosts...)
	meter := newMigrationMeter(cmd, "Copying records. An interruption repeats none.", "copied %s of %s offsets\n")
	o.Progress = meter.show
	if o.DryRun {
		o.Progress = func(migrate.Progress) {}
	}
	report, err := migrate.RunKafka(ctx, node, o)
	meter.bar.close(err == nil)
	if report == nil {
		return err
	}
	printErr := printReply(cmd, f.asJSON, report, showKafkaMigration)
	switch {
	case err != nil && !o.DryRun:
		return fmt.Errorf("it ended early: %w. Run it again to go on", err)
	case err == nil && !o.DryRun && !report.Finished():
		return errors.New("not everything has been copied: see to what stands in the way, and run it again")
	}
	return cmp.Or(err, printErr)
}

func showKafkaMigration(out printer, r *migrate.KafkaReport) {
	copied, left, created := "Copied", "Left", "created"
	if r.DryRun {
		copied, left, created = "Would copy", "Would leave", "to be created"
	}
	var rows []table.Row
	var total, stays uint64
	for _, t := range r.Topics {
		total, stays = total+t.Copied, stays+t.Left
		state := ""
		if t.Created {
			state = created
		}
		rows = append(rows, table.Row{termsafe.Line(t.Name), t.Partitions, t.Copied, t.Left, t.Positions, state})
	}
	if rows != nil {
		out.table(table.Row{"Topic", "Partitions", copied, left, "Groups' positions", ""}, rows)
	}
	out.remarks("What is not brought", r.Missing)
	out.remarks("Notes", r.Notes)
	out.remarks("What stands in the way", r.Problems)
	out.line("")
	out.line("%s %s offsets of %s to the vhost %s, and the positions of %s. %s %s.", copied, comma(int(total)),
		english.Plural(len(r.Topics), "topic", ""), r.Vhost, english.Plural(r.Groups, "group", ""), left, comma(int(stays)))
}
