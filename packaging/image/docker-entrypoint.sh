#!/bin/sh
# Scripts for RabbitMQ's image start the broker through this name. Its work there is done here by step-down.
exec "$@"
