// Package cli is the commands of the usagi binary. Results go to standard output, the log and
// progress to standard error, and a failure exits non-zero with its cause.
//
// Every command is an entry in root.go. One that needs a running node reaches it through package nodeclient: over the
// HTTP API for a query (query.go), or over AMQP for messages (publisher.go, consumer.go). Whatever clients have named
// or sent is written through a printer, which escapes it (printer.go).
package cli
