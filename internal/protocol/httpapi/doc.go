// Package httpapi is the HTTP door: RabbitMQ's management API, with its routes, shapes and error bodies.
//
// Every route is one entry of the tables that routes.go joins, and says who may call it. The server logs
// the caller in, checks that entry's tag and the caller's access to the vhost in the path, and only
// then runs the handler. A handler returns a value or an error, and reply.go turns those into
// HTTP. Whatever touches messages, queues, exchanges or bindings goes through a broker.Client, so
// that the core's permissions decide.
//
// Counts are read when they are asked for. Only rates need the past, which one goroutine samples
// into a history that has a lock of its own. A Server is safe for concurrent use.
package httpapi
