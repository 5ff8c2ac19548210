package amqp091

import "time"

// What a client may ask of us. docs/limits.md lists these for users.
const (
	// maxHeld bounds a connection's unfinished messages and open transactions together.
	maxHeld = 512 << 20

	// LargestFrame and SmallestFrame bound Options.FrameMax.
	LargestFrame      = 128 << 10
	SmallestFrame     = 4096
	handshakeFrameMax = 8192
	// grownProperties is true among the client properties of a shovel. Brokers may have added headers to a message that
	// filled a frame, so its frames may have maxGrowth more.
	grownProperties = "x-grown-properties"
	maxGrowth       = 120 << 10

	maxTimeout = 315_360_000_000 // milliseconds: ten years, as for a queue's arguments

	// probeEvery is how often a blocked client without heartbeats is tried.
	probeEvery = 5 * time.Second
	// farewellTimeout is how long a client that has asked to close has to read the answer.
	farewellTimeout = 10 * time.Second
	// closeTimeout is how long a client has to take our last words and answer them.
	closeTimeout = time.Second
)

// The sizes of a connection's buffers.
const (
	minBuffer = 4 << 10
	maxBuffer = 256 << 10 // holds the largest frame
	// A read buffer shrinks back to minBuffer after this long with nothing to read.
	bufferIdle = time.Second
	// maxBatch is the weight at which a batch is submitted even though frames remain.
	maxBatch = 512 << 10

	// deliveryWindow is the unwritten output at which consumers are passed over.
	deliveryWindow = 256 << 10
	// Of those, so many are resumed after each write, or after each resumeEvery if they have nothing to write.
	// Else all would be resumed while their queue reads a block, only to be passed over again.
	resumeAtOnce = 256
	resumeEvery  = time.Millisecond
	// replyWindow is the unwritten answers at which a client is no longer read.
	replyWindow = 1 << 20
	// directReplyWindow is the unwritten output at which direct replies, having no queue to wait
	// in, are dropped.
	directReplyWindow = 32 << 20
)
