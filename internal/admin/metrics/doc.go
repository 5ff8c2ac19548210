// Package metrics serves a node's figures to Prometheus, under RabbitMQ's names where those exist.
//
// Each scrape reads the broker's exact counts, and asks no other node. The little that only the whole cluster knows comes
// from a survey, which a scrape starts and need not wait for (survey.go). A metric is one entry in the tables that
// families.go joins.
//
// Handler.gathering takes scrapes in turn, and guards the surveyor.
package metrics
