package metrics

import (
	"fmt"
	"io"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// writeSizes writes the histogram of message sizes itself. Dashboards pick a bucket by the text of its bound, and where
// RabbitMQ has 1000000, Prometheus's library would write 1e+06.
func writeSizes(w io.Writer, published *counters.Published) {
	const name, labels = "rabbitmq_message_size_bytes", `protocol="amqp091"`
	fmt.Fprintf(w, "# HELP %s The sizes of the bodies of published messages.\n# TYPE %[1]s histogram\n", name)
	var count uint64
	for class, n := range published.BySize {
		bound := "+Inf"
		if class < len(counters.SizeBounds) {
			bound = strconv.Itoa(counters.SizeBounds[class])
		}
		count += n
		fmt.Fprintf(w, "%s_bucket{%s,le=%q} %d\n", name, labels, bound, count)
	}
	fmt.Fprintf(w, "%s_sum{%s} %d\n%[1]s_count{%[2]s} %[4]d\n", name, labels, published.Bytes, count)
}
