package notify

import "testing"

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestABroadcastWakesOnlyThoseWhoWereWaiting(t *testing.T) {
	var e Event
	e.Broadcast()
	first, second := e.Next(), e.Next()
	if isClosed(first) || isClosed(second) {
		t.Fatal("an earlier broadcast has woken a later waiter")
	}
	e.Broadcast()
	if !isClosed(first) || !isClosed(second) {
		t.Error("a waiter has missed the broadcast")
	}
	if isClosed(e.Next()) {
		t.Error("one broadcast counts twice")
	}
}
