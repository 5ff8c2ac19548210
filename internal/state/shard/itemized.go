package shard

// Itemized is the token of a message whose sender wants to know which queues did not take it. Among the refused
// tokens there is then one for each such queue, which ReadItem reads. Only the message of a lost node is refused
// with this token itself.
const Itemized = 1 << 59

const (
	fullItem      = Itemized | 1<<58
	duplicateItem = Itemized | 1<<57
)

// ReadItem decodes a refused token of an Itemized message: the queue, or zero, and whether the message was a duplicate
// there. Otherwise the queue was full.
func ReadItem(token uint64) (queue uint64, duplicate bool) {
	return token &^ (fullItem | duplicateItem), token&duplicateItem == duplicateItem
}

func (v *verdict) noteFull(g *guard) {
	if g.token == Itemized {
		v.refused = append(v.refused, fullItem|g.target.Queue)
	} else {
		v.refused = append(v.refused, g.token)
	}
}

func (v *verdict) noteDuplicate(g *guard) {
	if g.token == Itemized {
		v.refused = append(v.refused, duplicateItem|g.target.Queue)
	}
}
