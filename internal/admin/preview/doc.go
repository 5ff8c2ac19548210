// Package preview counts the messages that a change of definitions would cost, from the effects that the catalog
// finds in a dry run. It asks each queue's leader, changes nothing, and keeps no state between calls.
package preview
