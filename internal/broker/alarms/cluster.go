package alarms

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
)

// otherNodes are the rest of the cluster. What one node takes in uses the disks of others, so they share their
// shortages. The monitor's mutex is held for each call but copiesOfAMove.
type otherNodes interface {
	// exchange reports this node's shortage and room, and returns that shortage or else another node's.
	exchange(shortage string, own room) (reason string)
	leastRoom(own room) (least room, othersShort bool)
	// copiesOfAMove is how many times a moved message may be written to one disk.
	copiesOfAMove() int64
}

type noOtherNodes struct{}

func (noOtherNodes) exchange(shortage string, _ room) string { return shortage }
func (noOtherNodes) leastRoom(own room) (room, bool)         { return own, false }
func (noOtherNodes) copiesOfAMove() int64                    { return 2 } // in the log and in a pack

// roomAttribute is the key under which a node announces its room.
const roomAttribute = "disk.room"

type cluster struct {
	node           *membership.Node
	shortage, room string // as last announced
}

// Join makes the alarms those of a whole cluster. It must come before the first Check.
func (m *Monitor) Join(node *membership.Node) { m.others = &cluster{node: node} }

func (*cluster) copiesOfAMove() int64 { return 4 } // and both again for an outbox

func (c *cluster) exchange(shortage string, own room) (reason string) {
	if attribute := fmt.Sprintln(own.short, own.stages, coarse(own.spare), coarse(own.work)); attribute != c.room {
		c.room = attribute
		c.node.SetAttribute(roomAttribute, attribute)
	}
	if shortage != c.shortage {
		c.shortage = shortage
		c.node.SetAlarm(shortage)
	}
	if theirs, node := c.node.Alarm(); shortage == "" && theirs != "" {
		return theirs + " at " + node
	}
	return cmp.Or(shortage, c.node.MustNotConfirm())
}

// coarse rounds down to three bits, so that the figure seldom changes.
func coarse(bytes int64) int64 {
	dropped := max(0, bits.Len64(uint64(max(0, bytes)))-3)
	return max(0, bytes) >> dropped << dropped
}

// leastRoom covers the nodes that are up.
func (c *cluster) leastRoom(own room) (least room, othersShort bool) {
	least = own
	for id, seen := range c.node.View() {
		var theirs room
		_, err := fmt.Sscan(seen.Attributes[roomAttribute], &theirs.short, &theirs.stages, &theirs.spare, &theirs.work)
		if err == nil && id != c.node.ID() && seen.Up() {
			least, othersShort = least.least(theirs), othersShort || theirs.short
		}
	}
	return least, othersShort
}
