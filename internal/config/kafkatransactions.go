package config

import "time"

var transactionKeys = []key{
	{name: "kafka.transaction_max_timeout_ms", usual: "`900000`", about: "the longest `transaction.timeout.ms` that a producer may have",
		set: into(milliseconds, func(d *draft) *time.Duration { return &d.MaxTransactionTimeout })},
}
