// Package blackbox tests the broker as its clients see it: through amqp091-go where that will do,
// and frame by frame over a bare socket where it will not.
//
// The tests start a broker in process, unless USAGI_TEST_URL names one that is running:
//
//	USAGI_TEST_URL=amqp://guest:guest@127.0.0.1:5672/ go test ./test/blackbox
//
// Those that set up users and policies need USAGI_TEST_HTTP_URL too: http://guest:guest@127.0.0.1:15672.
//
// They all pass on RabbitMQ 4.2, but for those where usagi promises more, which skip there and say
// why. Tests share the broker and nothing else: each has its own connections and unique names, and
// deletes what it declares.
//
// The test of a cluster starts three processes of its own, which it kills, pauses and restarts.
package blackbox
