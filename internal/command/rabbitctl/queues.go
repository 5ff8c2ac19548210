package rabbitctl

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// keepQueue takes any that one of the options asks for, or with none of them all.
func keepQueue(c *call, q object) bool {
	online, offline, local := c.on(onlineOption), c.on(offlineOption), c.on(localOption)
	running := q["state"] == "running"
	return inVhost(c, q) && (!online && !offline && !local || online && running || offline && !running || local && q["node"] == c.nodeName())
}

// addOnlyMember is for a queue that has no replicas.
func addOnlyMember(q object) {
	if q["members"] == nil {
		q["members"] = []any{q["node"]}
	}
}

func purgeQueue(c *call) error {
	return explain(c.delete("queues", c.vhost(), c.args[0], "contents"), failBare(exitData, "Object (queue, stream, exchange, etc) was not found"))
}

func deleteQueue(c *call) error {
	missing := fail(exitUsage, "No such queue was found")
	if c.isDryRun() {
		return explain(c.delete("queues", c.vhost(), c.args[0]), missing)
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
		return explain(err, missing)
	}
	return c.answer("Queue was successfully deleted with %d ready messages", deleted.Messages)
}
