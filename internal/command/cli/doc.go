// Package cli is the commands of the usagi binary. Results go to standard output, the log and
// progress to standard error, and a failure exits non-zero with its cause.
//
// Every command is an entry in root.go. One that needs a running node reaches it through package
// client: over the HTTP API for a question (inquiry.go), or over AMQP for messages (session.go). Whatever
// clients have named or sent is printed through a screen, which escapes it (screen.go).
package cli
