package rabbitctl

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// keepQueue keeps those that any of the options asks for, or all if none is given. It checks the vhost, whose name may
// also be a route's, as in /api/queues/detailed.
func keepQueue(c *call, q *apitypes.QueueInfo) bool {
	online, offline, local := c.on(onlineOption), c.on(offlineOption), c.on(localOption)
	running := q.State == apitypes.QueueRunning
	return q.Vhost == c.vhost() && (!online && !offline && !local || online && running || offline && !running || local && string(q.Node) == c.nodeName())
}

// viewQueue makes a queue's node its only member if it has no replicas, and keeps unknown statistics from showing as zero.
func viewQueue(q *apitypes.QueueInfo) any {
	if q.Members == nil {
		q.Members = []string{string(q.Node)}
	}
	if q.State != apitypes.QueueRunning {
		return &q.QueueDefinition
	}
	return q
}

func purgeQueue(c *call) error {
	return ifNotFound(c.delete("queues", c.vhost(), c.args[0], "contents"), errNoObject)
}

func deleteQueue(c *call) error {
	missing := fail(exitUsage, "No such queue was found")
	if c.isDryRun() {
		return ifNotFound(c.delete("queues", c.vhost(), c.args[0]), missing)
	}
	var conditions []string
	if c.on(ifEmptyOption) {
		conditions = append(conditions, "if queue is empty ")
	}
	if c.on(ifUnusedOption) {
		conditions = append(conditions, "if queue is unused ")
	}
	c.inform("Deleting queue '%s' on vhost '%s' %s...", c.args[0], c.vhost(), strings.Join(conditions, "and "))
	query := fmt.Sprintf("?if-empty=%t&if-unused=%t", c.on(ifEmptyOption), c.on(ifUnusedOption))
	var deleted struct{ Messages int }
	if err := c.do(nodeclient.Request{Method: http.MethodDelete, Path: nodeclient.Path("usagi", "queues", c.vhost(), c.args[0]) + query}, &deleted); err != nil {
		return ifNotFound(err, missing)
	}
	return c.printResult("Queue was successfully deleted with %d ready messages", deleted.Messages)
}
