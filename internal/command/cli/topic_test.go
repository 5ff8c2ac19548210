package cli

import "testing"

func TestATopicsLifeFromTheShell(t *testing.T) {
	startLocalNode(t)
	const hidden = "This node has no Kafka listener, so only AMQP's clients can use its topics. Open one with --kafka or kafka.listeners.tcp."
	same(t, succeed(t, "", "topic", "create", "orders", "--partitions", "2", "--max-age", "7D", "--max-bytes", "1KiB"), "Created topic orders with 2 partitions.\n"+hidden+"\n")
	succeed(t, numbers(1, 3), "publish", "orders", "a", "--lines")
	succeed(t, "", "topic", "grow", "orders", "--partitions", "3")
	shows(t, succeed(t, "", "ctl", "list_queues", "name", "arguments"), `orders-2	[{"x-max-age","7D"},{"x-max-length-bytes",1024},{"x-queue-type","stream"}]`)
	shows(t, succeed(t, "", "topic", "list"), "│ log    │          1 │        0 │", "│ orders │          3 │        3 │", hidden)
	shows(t, succeed(t, "", "topic", "describe", "orders"), hidden)
	shows(t, succeed(t, "", "topic", "describe", "orders", "--json"), `{"partition":0,"stream":"orders-0","first_offset":0,"next_offset":3,`)

	fails(t, "exists already", "topic", "create", "log")
	fails(t, "letters, digits", "topic", "create", "a/b")
	fails(t, "from 1 to 100000", "topic", "create", "t", "--partitions", "0")
	fails(t, "x-max-age", "topic", "create", "t", "--max-age", "week")
	for _, size := range []string{"lots", "0", "1,5GB", "1.500", "-1", "9EiB"} {
		fails(t, "no size such as", "topic", "create", "t", "--max-bytes", size)
	}
	fails(t, "can only get more", "topic", "grow", "orders", "--partitions", "2")
	fails(t, "no topic 'q'", "topic", "delete", "q")
	fails(t, "unknown command", "topic", "remove", "orders")
	same(t, succeed(t, "", "topic", "delete", "orders"), "Deleted topic orders with its 3 messages.\n")
	same(t, succeed(t, "", "topic", "list", "--json"), `[{"vhost":"/","name":"log","plain_stream":true,"partitions":1,"messages":0,"bytes":0,"hidden_from_kafka":"`+hidden+`"}]`+"\n")
}

func TestATopicsConfigsFromTheShell(t *testing.T) {
	startLocalNode(t)
	succeed(t, "", "topic", "create", "orders", "--max-age", "1h", "--config", "cleanup.policy=delete", "--config", "segment.ms = 5")
	succeed(t, numbers(1, 3), "publish", "orders", "a", "--lines")
	shows(t, succeed(t, "", "topic", "describe", "orders"), "│ cleanup.policy │ delete  │ topic  │", "│ retention.ms   │ 3600000 ")
	shows(t, succeed(t, "", "topic", "alter", "orders", "--config", "cleanup.policy=compact,delete", "--dry-run"), `"delete" → "compact,delete"`, "3 messages")
	same(t, succeed(t, "", "topic", "alter", "orders", "--config", "segment.ms=6", "--delete-config", "retention.ms"),
		"retention.ms: \"3600000\" → none\nsegment.ms: \"5\" → \"6\"\nAltered topic orders.\n")
	same(t, succeed(t, "", "topic", "alter", "orders", "--config", "segment.ms=6"), "Topic orders has those configs already.\n")
	shows(t, succeed(t, "", "topic", "describe", "orders", "--json"), `"messages":3`, `{"name":"retention.ms","value":"-1","source":"default"}`)
	shows(t, succeed(t, "", "audit", "--action", "topic.altered"), "orders", "segment.ms")

	fails(t, "at least one of the flags", "topic", "alter", "orders")
	fails(t, "write NAME=VALUE", "topic", "alter", "orders", "--config", "segment.ms")
	fails(t, "both set and deleted", "topic", "alter", "orders", "--config", "segment.ms=1", "--delete-config", "segment.ms")
	fails(t, "did you mean retention.ms?", "topic", "create", "t", "--config", "retension.ms=1")
	fails(t, "at most 1,", "topic", "alter", "orders", "--config", "min.insync.replicas=2", "--dry-run")
	fails(t, "no topic 't'", "topic", "alter", "t", "--config", "segment.ms=1")
}
