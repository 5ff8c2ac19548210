// Package config finds and reads what an operator has set: rabbitmq.conf, the files beside it, and
// the environment. A setting that is given as an Erlang term is turned into its key, so one table applies both.
// It also knows where a node's data directory and its owner's socket are.
//
// No setting is ignored silently. It is applied, causes a notice, or stops the start; one that restricts access never
// causes just a notice. No message quotes a secret.
//
// The package keeps no state.
package config
