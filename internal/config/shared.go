package config

import "slices"

// ParseSize reads a size as rabbitmq.conf does, so that a command agrees with the file.
func ParseSize(text string) (int64, error) { return size(text) }

// BuiltInPlugins lists RabbitMQ's plugins whose work usagi does, sorted.
func BuiltInPlugins() []string { return slices.Sorted(slices.Values(builtInPlugins)) }
