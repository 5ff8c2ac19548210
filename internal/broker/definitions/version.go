package definitions

import "strings"

// IsRabbitMQ3 says whether an export's rabbit_version is from before 4.0, which gave quorum queues a default
// delivery limit and priorities.
func IsRabbitMQ3(version string) bool { return strings.HasPrefix(version, "3.") }
