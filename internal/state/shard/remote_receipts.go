package shard

import "slices"

// remoteReceipts are the unsettled deliveries of a remote subscription, by location. Most are settled in the order of their
// delivery, so they wait in a list, and go into a map only when a later one is asked for.
type remoteReceipts struct {
	inOrder []remoteReceipt
	first   int // those of inOrder before it are gone
	passed  map[Location]Receipt
}

type remoteReceipt struct {
	at Location
	Receipt
}

func (h *remoteReceipts) len() int { return len(h.inOrder) - h.first + len(h.passed) }

func (h *remoteReceipts) add(at Location, r Receipt) {
	if len(h.inOrder) == cap(h.inOrder) && 2*h.first >= len(h.inOrder) {
		h.inOrder, h.first = slices.Delete(h.inOrder, 0, h.first), 0
	}
	h.inOrder = append(h.inOrder, remoteReceipt{at, r})
}

// has says whether there is a receipt for a location. Afterwards that is first in the list, or else in the map.
func (h *remoteReceipts) has(at Location) bool {
	if _, found := h.passed[at]; found {
		return true
	}
	for ; h.first < len(h.inOrder) && h.inOrder[h.first].at != at; h.first++ {
		if h.passed == nil {
			h.passed = map[Location]Receipt{}
		}
		h.passed[h.inOrder[h.first].at] = h.inOrder[h.first].Receipt
	}
	return h.first < len(h.inOrder)
}

func (h *remoteReceipts) take(at Location) (r Receipt, found bool) {
	if !h.has(at) {
		return r, false
	}
	if h.first < len(h.inOrder) && h.inOrder[h.first].at == at {
		r = h.inOrder[h.first].Receipt
		h.first++
	} else {
		r = h.passed[at]
		delete(h.passed, at)
	}
	if h.len() == 0 && cap(h.inOrder) > keptReceipts {
		*h = remoteReceipts{}
	}
	return r, true
}

// keptReceipts is the room that a subscription keeps while it has nothing unsettled.
const keptReceipts = 2048

func (h *remoteReceipts) all(yield func(Receipt) bool) {
	for _, r := range h.passed {
		if !yield(r) {
			return
		}
	}
	for _, held := range h.inOrder[h.first:] {
		if !yield(held.Receipt) {
			return
		}
	}
}
