apiVersion: v2
name: usagi
description: A durable message broker for RabbitMQ's and Kafka's clients
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
