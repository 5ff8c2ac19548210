package counters

// SizeBounds are the largest bodies of the classes by which messages are counted. They are RabbitMQ's.
var SizeBounds = [...]int{100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000}

// Published describes the messages that some clients have published. Its owner guards it.
type Published struct {
	BySize    [len(SizeBounds) + 1]uint64 // the last class has no bound
	Bytes     uint64                      // in their bodies
	ToConfirm uint64                      // those for which the client wanted a confirm
}

// Count counts one message by the size of its body.
func (p *Published) Count(size int) {
	class := 0
	for class < len(SizeBounds) && size > SizeBounds[class] {
		class++
	}
	p.BySize[class]++
	p.Bytes += uint64(size)
}

// Add adds other counts to these.
func (p *Published) Add(more *Published) {
	for class := range p.BySize {
		p.BySize[class] += more.BySize[class]
	}
	p.Bytes += more.Bytes
	p.ToConfirm += more.ToConfirm
}
