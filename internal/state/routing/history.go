package routing

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	// RecentHistory is the type of exchange that matches as a fanout does. Keeping its last messages for new bindings is up to
	// the caller.
	RecentHistory = "x-recent-history"

	historyLength        = "x-recent-history-length"
	defaultHistoryLength = 20
)

// HistoryLength returns how many messages a RecentHistory exchange with these arguments keeps. It is not positive if they are wrong.
func HistoryLength(arguments fieldtable.Table) int64 {
	value, given := arguments.Get(historyLength)
	if !given {
		return defaultHistoryLength
	}
	n, _ := value.Int()
	return n
}

// EntersHistory reports whether a RecentHistory exchange keeps a message with these headers.
func EntersHistory(headers fieldtable.Table) bool {
	value, _ := headers.Get("x-recent-history-no-store")
	noStore, _ := value.Bool()
	return !noStore
}

func checkHistoryLength[D any](_ *Type[D], arguments fieldtable.Table) error {
	if value, _ := arguments.Get(historyLength); HistoryLength(arguments) < 1 {
		return refusal.New(refusal.Precondition, "Invalid argument %.64s, '%s' must be a positive integer", value.Term(), historyLength)
	}
	return nil
}
