package amqp091

import "time"

// What a client may ask of us. docs/limits.md lists these for users.
const (
	// LargestFrame and SmallestFrame bound Options.FrameMax.
	LargestFrame      = 128 << 10
	SmallestFrame     = 4096
	handshakeFrameMax = 8192
	// grownProperties is true among the client properties of a shovel. Brokers may have added headers to a message that
	// filled a frame, so its frames may have maxGrowth more.
	grownProperties = "x-grown-properties"
	maxGrowth       = 120 << 10

	maxTimeout = 315_360_000_000 // milliseconds: ten years, as for a queue's arguments

	// closeOkTimeout is how long a client that has asked to close has to read the reply. It is waiting for
	// that, so it is reading, however slowly.
	closeOkTimeout = 10 * time.Second
	// closeTimeout is how long a client has to read our connection.close and reply to it.
	closeTimeout = time.Second
)
