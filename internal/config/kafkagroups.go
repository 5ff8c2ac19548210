package config

var groupKeys = []key{
	{name: "kafka.consumer_session_timeout_ms", usual: "`45000`", about: "how long a member of the consumer protocol may be silent, from 3000 to 1800000. It holds for those that join from then on",
		set: into(integer(3000, 1_800_000), func(d *draft) *int { return &d.ConsumerSessionMillis })},
}
