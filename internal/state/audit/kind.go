package audit

// A Kind of entry has room of its own in the trail. Its number is on disk.
type Kind uint8

// The kinds of entry.
const (
	// Administration is any change of users, permissions, vhosts, policies, parameters, shovels, nodes or the cluster.
	Administration Kind = iota
	// Messages is a purge, a transfer or a deletion by which somebody removed messages.
	Messages
	// Exports are of definitions, and backups.
	Exports
	// Definitions are the queues, exchanges and bindings that come and go, and whatever else applications do as a routine.
	Definitions
	// Logins are those that were refused.
	Logins

	// Kinds is how many there are.
	Kinds
)

// Every node must drop the same entries, so the room for each kind is fixed.
var kinds = [Kinds]struct {
	name string
	room int // in bytes
}{
	Administration: {"administration", 4 << 20},
	Messages:       {"messages", 2 << 20},
	Exports:        {"exports", 512 << 10},
	Definitions:    {"definitions", 1 << 20},
	Logins:         {"logins", 512 << 10},
}

func (k Kind) String() string { return kinds[k].name }

// KindNames lists the names of the kinds, by number.
func KindNames() (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.name)
	}
	return names
}
