// Package rabbitctl is RabbitMQ's command-line tools, as clients of the HTTP API: rabbitmqctl,
// rabbitmq-diagnostics, rabbitmq-plugins, rabbitmq-queues and rabbitmq-upgrade. Scripts match on their words, columns and exit codes,
// so those are RabbitMQ's, quirks and all, unless that would hide a failure or print a password.
//
// A verb is one entry in a table, most of them in verbs.go. The checks of its arguments, its help and its completion all follow from that
// entry. A list verb's columns (columns.go) point at fields of the types in apitypes. Whatever is printed goes through package
// termsafe. All state belongs to one call, on one goroutine.
package rabbitctl
