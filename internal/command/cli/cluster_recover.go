package cli

import (
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/node"
)

const recoverHelp = `Make a stopped node the only member of a new cluster, with what it has of the old one's data.

This is for a majority that is lost for good. If enough nodes can be started again, do that, which loses
nothing. Choose the survivor that has most: 'usagi cluster status' shows each one's last entries.

Without --accept-data-loss it only says what is at stake.`

func recoverCommand() *cobra.Command {
	var dir string
	var accepted bool
	cmd := &cobra.Command{
		Use: "recover --data-dir DIR", Short: "Carry on from one stopped node, when the majority is lost for good", Long: recoverHelp,
		Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				return errors.New("name the stopped node's data directory with --data-dir")
			}
			return recoverCluster(cmd, dir, accepted)
		},
	}
	cmd.Flags().StringVar(&dir, "data-dir", "", "the stopped node's `DIR`")
	cmd.Flags().BoolVar(&accepted, "accept-data-loss", false, "do it, although confirmed messages may be lost")
	return cmd
}

func recoverCluster(cmd *cobra.Command, dir string, accepted bool) error {
	held, err := node.Membership(dir)
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	if !accepted {
		out.line("This would make %s the only member of a new cluster. It cannot be undone, so copy %s first.", held.Name, dir)
		out.line("- Messages and definitions that had not reached this node are lost, even if they were confirmed.")
		out.line("- Messages that were acked since then are delivered again.")
		out.line("- It has replicas of these data shards: %s. The queues of any other begin empty.", shardNumbers(held.Shards))
		if len(held.Others) > 0 {
			out.line("- The other nodes (%s) must stay stopped, and can join only with empty data directories.", strings.Join(held.Others, ", "))
		}
		return errors.Join(*out.err, errors.New("nothing was changed: to go ahead, add --accept-data-loss"))
	}
	status, err := node.Recover(dir, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError})))
	if err != nil {
		return err
	}
	out.line("Node %s is now the only member of its cluster.", status.Node)
	for _, shard := range status.Shards[1:] {
		if queues := english.Plural(shard.Queues, "queue", "queues"); slices.Contains(held.Shards, uint32(shard.Number)) {
			out.line("  Shard %d, with %s, carries on from this node's replica.", shard.Number, queues)
		} else {
			out.line("  Shard %d, with %s, had no replica here and begins empty.", shard.Number, queues)
		}
	}
	out.line("Start it with its usual flags. Then start the others with empty data directories and --join.")
	return *out.err
}
