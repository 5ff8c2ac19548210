package apitypes

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// MostNamed is how many names a sentence lists. The rest are only counted.
const MostNamed = 3

// FirstNames lists names between the given quotes, as in: 'a', 'b', 'c' and 2 more.
func FirstNames(names []string, openQuote, closeQuote string) string {
	var items []string
	for _, name := range names[:min(len(names), MostNamed)] {
		items = append(items, openQuote+name+closeQuote)
	}
	if more := len(names) - len(items); more > 0 {
		items = append(items, humanize.Comma(int64(more))+" more")
	}
	return english.WordSeries(items, "and")
}

// Named puts a noun before some names, as in: queues 'a' and 'b'.
func Named(noun string, names []string) string {
	return english.PluralWord(len(names), noun, "") + " " + FirstNames(names, "'", "'")
}

// Listed is Named with the article, as in: the queues 'a' and 'b'.
func Listed(noun string, names []string) string { return "the " + Named(noun, names) }
