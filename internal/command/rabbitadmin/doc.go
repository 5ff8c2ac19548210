// Package rabbitadmin is rabbitmqadmin, RabbitMQ's client of the HTTP API. Its options, words, tables and exit codes are those of
// version 1, on which scripts match. It also reads version 2's command lines for the same actions.
//
// An action is one entry in the table of actions.go, from which its arguments in both versions, its request and its help follow.
// All state belongs to one call, on one goroutine.
package rabbitadmin
