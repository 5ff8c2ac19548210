// Package differential plays the same random AMQP 0-9-1 operations against two brokers, and compares
// every reply, error, return, confirm and delivery, and each queue's counts, after every step.
//
// By default it compares a lone usagi with a cluster of three, for a few seeds. Given a RabbitMQ on
// loopback, it compares a lone usagi with that:
//
//	go test ./test/differential -v -timeout 0 -rabbitmq amqp://guest:guest@127.0.0.1:5672/ -seeds 1000
//
// It deletes the queues and exchanges there whose names begin with "diff.", so one run at a time can
// use a vhost. A difference is shrunk to a short script, which -first SEED -seeds 1 finds again.
//
// known_test.go has the differences that are meant, each with its words in docs/coming-from-rabbitmq.md.
package differential
