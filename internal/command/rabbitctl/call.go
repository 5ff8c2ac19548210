package rabbitctl

import (
	"bufio"
	"context"
	"io"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// An object is the body of a request, or JSON that a verb prints. Replies have types in apitypes.
type object = map[string]any

// A call is one run of a tool.
type call struct {
	ctx  context.Context
	tool *Tool
	in   io.Reader
	out  *bufio.Writer
	errs io.Writer

	flags  *pflag.FlagSet
	target nodeclient.Target
	verb   *verb
	args   []string

	// These are set when they are first needed.
	node         *nodeclient.API
	cancel       context.CancelFunc
	cachedStatus *apitypes.NodeStatus

	// unresponsive says that the node has been unreachable or has refused its status, and so is not asked again just for its
	// name.
	unresponsive bool

	announced, printed bool
}

func (c *call) given(o *option) bool { return c.flags.Changed(o.name) }

func (c *call) value(o *option) string { return c.flags.Lookup(o.name).Value.String() }

func (c *call) on(o *option) bool { return c.value(o) == "true" }

// number returns the value of an option that has been checked to be a whole number.
func (c *call) number(o *option) int64 {
	n, _ := strconv.ParseInt(c.value(o), 10, 64)
	return n
}

func (c *call) vhost() string { return c.value(vhostOption) }

func (c *call) timeout() time.Duration {
	if timeout, err := parseTimeout(c.value(timeoutOption)); err == nil {
		return timeout
	}
	return c.verb.timeoutOrDefault()
}
