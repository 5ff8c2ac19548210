package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func messages(n int64) string {
	return english.Plural(int(n), "message", "")
}

func exchangeNamed(name string) string {
	if name == "" {
		return "the default exchange"
	}
	return fmt.Sprintf("the exchange '%s'", name)
}

// consumerNamed begins a sentence. The tag is empty for a client that uses basic.get.
func consumerNamed(s *inspect.ClusterConnection, channel int, tag string) string {
	holder := apitypes.Holder{User: s.User, Connection: s.Name, Client: s.ClientName(), Channel: channel, Consumer: tag}
	return "The " + holder.String()
}
