// Package notify wakes a goroutine without waiting for it.
package notify

// Signal leaves a wake-up in a channel that has room for one. If one is there already, the two are merged.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
