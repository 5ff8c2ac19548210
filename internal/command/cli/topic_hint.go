package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// hintAtPartitions adds to the error for a missing queue, if that name is a topic's. It returns any other unchanged.
func hintAtPartitions(ctx context.Context, node *nodeclient.API, vhost, name string, err error) error {
	var topic apitypes.Topic
	if err == nil || !strings.Contains(err.Error(), "no queue '") || node.Get(ctx, nodeclient.Path("usagi", "topics", vhost, name), &topic) != nil || topic.Plain {
		return err
	}
	streams := name + "-0"
	if topic.Partitions > 1 {
		streams = fmt.Sprintf("one of %s to %s-%d", streams, name, topic.Partitions-1)
	}
	return fmt.Errorf("%w. That is a topic, so name a partition: %s", err, streams)
}
