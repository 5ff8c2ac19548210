package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

const shrinkHelp = `Remove all but the first N pods of a StatefulSet from the cluster, so that it can be scaled down to N.
The Helm chart runs this before each upgrade. FIRST-POD is the address that pod 0 advertises, such
as mq-0.mq-nodes.shop.svc:25672.

It waits until every member that stays is up, and then until those have all the replicas. If it is
interrupted, what it has begun goes on, and it can be run again.`

var firstPod = regexp.MustCompile(`^([^.]+)-0\.(.+:\d+)$`)

func shrinkCommand() *cobra.Command {
	var secretFile string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "shrink FIRST-POD N --cluster-secret-file FILE", Short: "Remove the last pods of a StatefulSet, before it is scaled down", Long: shrinkHelp,
		Args: argCount(2, 2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			parts := firstPod.FindStringSubmatch(args[0])
			replicas, err := strconv.ParseUint(args[1], 10, 16)
			switch {
			case parts == nil:
				return fmt.Errorf("%q is not the address of a StatefulSet's first pod, such as mq-0.mq-nodes.shop.svc:25672", args[0])
			case err != nil || replicas == 0:
				return fmt.Errorf("the number of pods that stay is %q, but must be a whole number from 1 up", args[1])
			case secretFile == "":
				return errors.New("name the file with the nodes' secret with --cluster-secret-file")
			}
			return shrink(cmd, membership.StatefulSet{Name: parts[1], Domain: parts[2], Replicas: int(replicas)}, secretFile, timeout)
		},
	}
	cmd.Flags().StringVar(&secretFile, "cluster-secret-file", "", "read the secret that all nodes share from `FILE`")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Hour, "give up after this `DURATION`")
	return cmd
}

func shrink(cmd *cobra.Command, set membership.StatefulSet, secretFile string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("gave up after %v", timeout))
	defer cancel()
	secret := func() ([]byte, error) { return config.ReadClusterSecret(secretFile) }
	var last string
	removed, err := membership.Shrink(ctx, peernet.TCP, secret, set, func(reason string) {
		if reason != last {
			fmt.Fprintln(cmd.ErrOrStderr(), "Waiting:", termsafe.Line(reason))
		}
		last = reason
	})
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	for _, name := range removed {
		out.line("Removed %s.", name)
	}
	if removed == nil {
		out.line("There is no pod to remove.")
	}
	return *out.err
}
