// Package httpapi serves RabbitMQ's management API, with its routes, JSON and error bodies.
//
// Every route is one entry of the tables that routes.go joins, and says which tag its caller needs. The server logs the caller
// in, checks that tag and the caller's access to the vhost in the path, and only then runs the handler. A handler returns a
// value or an error, and reply.go turns those into HTTP. Whatever touches messages, queues, exchanges or bindings goes through
// a broker.Client, so that the core's permissions decide.
//
// The objects in replies are declared in apitypes. To add a member, add its field there and set it in the kind's describe
// function here. A list describes its entries lazily (items.go), so guard a member that is costly with want.has.
//
// Counts are read when they are asked for. Only rates and charts need the past, which one goroutine samples (sampler.go) into
// two histories, each guarded by its own lock. Server.mu guards only the list of HTTP servers. A Server is safe for concurrent
// use, and a request belongs to one goroutine.
package httpapi
