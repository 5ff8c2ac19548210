package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize"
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

// quoted lists some names in quotes, and counts those past the first few.
func quoted(names []string) string {
	const mostNamed = 3
	var items []string
	for _, name := range names[:min(len(names), mostNamed)] {
		items = append(items, "'"+name+"'")
	}
	if more := len(names) - len(items); more > 0 {
		items = append(items, humanize.Comma(int64(more))+" more")
	}
	return english.WordSeries(items, "and")
}

// named is quoted, after the noun for what they are.
func named(noun string, names []string) string {
	return english.PluralWord(len(names), noun, "") + " " + quoted(names)
}
