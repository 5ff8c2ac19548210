package rabbitctl

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (c *call) open() (err error) {
	if c.node == nil {
		c.node, err = nodeclient.New(c.target)
		if err != nil {
			return misuse("%v", err)
		}
	}
	return nil
}

func (c *call) close() {
	if c.node != nil {
		c.node.Close()
	}
	if c.cancel != nil {
		c.cancel()
	}
}

// send starts the clock at the first request, so that typing a password takes none of the time.
func (c *call) send(r nodeclient.Request, reply any) error {
	if c.cancel == nil {
		c.ctx, c.cancel = context.WithTimeout(c.ctx, c.timeout())
	}
	if err := c.open(); err != nil {
		return err
	}
	err := c.node.Do(c.ctx, r, reply)
	c.unresponsive = c.unresponsive || errors.As(err, new(*nodeclient.Unreachable))
	return err
}

// status asks the node only once, and fails if it is not the one that --node names.
func (c *call) status() (*apitypes.NodeStatus, error) {
	if c.cachedStatus != nil {
		return c.cachedStatus, nil
	}
	var s apitypes.NodeStatus
	if err := c.send(nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("usagi", "status")}, &s); err != nil {
		return nil, ifNotFound(err, fail(exitUnavailable, "%s is not a usagi node, or the URL has the wrong path", c.node))
	}
	if wanted := c.value(nodeOption); wanted != "" && !sameNode(wanted, s.Node) {
		return nil, failBare(exitUnavailable, "Error: unable to perform an operation on node '%s': the node at %s is %s. "+
			"Reach another with --url or --data-dir", wanted, c.node, s.Node)
	}
	c.cachedStatus = &s
	return c.cachedStatus, nil
}

// sameNode lets a script leave out the host or its domain, or call it localhost.
func sameNode(wanted, actual string) bool {
	name, host, _ := strings.Cut(wanted, "@")
	actualName, actualHost, _ := strings.Cut(actual, "@")
	return name == actualName && (host == "" || host == "localhost" || strings.EqualFold(host, actualHost) ||
		strings.EqualFold(shortName(host), actualHost) || strings.EqualFold(host, shortName(actualHost)))
}

func shortName(host string) string {
	short, _, _ := strings.Cut(host, ".")
	return short
}

// nodeName asks the node for its name, and falls back on the name that it would have by default.
func (c *call) nodeName() string {
	if c.cachedStatus == nil && !c.unresponsive {
		c.unresponsive = reachNode(c) != nil
	}
	if c.cachedStatus != nil {
		return c.cachedStatus.Node
	}
	if wanted := c.value(nodeOption); wanted != "" {
		return wanted
	}
	if c.node != nil && c.node.Host() != "localhost" {
		return "rabbit@" + c.node.Host()
	}
	host, _ := os.Hostname()
	return "rabbit@" + shortName(host)
}

// do is send, after checking that the node is the one that --node names.
func (c *call) do(r nodeclient.Request, reply any) error {
	if c.given(nodeOption) {
		if _, err := c.status(); err != nil {
			return err
		}
	}
	return c.send(r, reply)
}

func (c *call) get(reply any, path ...string) error {
	return c.do(nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path(path...)}, reply)
}

// ifNotFound replaces the API's bare "not found" with the error missing, which may be nil.
func ifNotFound(err, missing error) error {
	if nodeclient.IsNotFound(err) {
		return missing
	}
	return err
}

func isDown(err error) bool {
	silence, ok := errors.AsType[*nodeclient.Unreachable](err)
	return ok && silence.Down()
}
