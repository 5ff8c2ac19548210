package inspect

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// publishers are by the numbers that their messages carry.
type publishers map[uint32]connections.Publisher

var publishersCall = broker.NewNodeCall("inspect.publishers", func(b *broker.Broker, numbers []uint32) publishers {
	return b.Connections().Publishers(numbers)
})

// identifyPublishers asks the other nodes about the numbers that this one has not given out.
func identifyPublishers(b *broker.Broker, numbers []uint32) publishers {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	known := publishers(b.Connections().Publishers(numbers))
	numbers = slices.DeleteFunc(numbers, func(number uint32) bool { return number == 0 || known[number] != connections.Publisher{} })
	if len(numbers) > 0 {
		responses, _ := publishersCall.AskOthers(b, numbers)
		for _, theirs := range responses {
			maps.Copy(known, theirs)
		}
	}
	return known
}

func (p publishers) find(vhost string, number uint32) *apitypes.Publisher {
	if who, found := p[number]; found && who.Vhost == vhost {
		return &who.Publisher
	}
	return nil
}
