// Package metrics serves a node's figures to Prometheus, under RabbitMQ's names where those exist.
//
// It keeps no state: each scrape reads the broker's exact counts. A metric is one entry in the tables
// that families.go joins. A scrape asks no other node.
package metrics
