// Package definitions is RabbitMQ's JSON for what the catalog holds: a whole file of definitions,
// and each of its entries, which are also the bodies of the HTTP API.
//
// It checks only the form. What is wrong with that gives a refusal.Error that names the line or
// the field, and never quotes a password. The catalog checks the meaning. It keeps no state.
package definitions
