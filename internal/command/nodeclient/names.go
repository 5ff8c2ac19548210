package nodeclient

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// Names lists what is at a path, for a shell to complete. It returns nothing if that fails or is slow,
// and leaves out the names that a shell would print raw.
func Names(ctx context.Context, t Target, path ...string) (names []string) {
	node, err := New(t)
	if err != nil {
		return nil
	}
	defer node.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var items []struct{ Name string }
	_ = node.Get(ctx, Path(path...)+"?columns=name&disable_stats=true", &items)
	for _, item := range items {
		if item.Name != "" && termsafe.Line(item.Name) == item.Name {
			names = append(names, item.Name)
		}
	}
	return names
}
