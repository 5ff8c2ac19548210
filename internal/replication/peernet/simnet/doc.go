// Package simnet is a network in memory that tests can cut, reset and power off.
//
// Its connections are like TCP's: reliable, ordered, with a bounded buffer and deadlines. Each write
// takes up to a millisecond to arrive. Those delays follow from the seed; the order in which
// goroutines run does not.
//
// One lock guards a whole [Net]. It has no goroutine and waits only on timers and conditions, so it
// runs on the clock of a testing/synctest bubble, in which it must then be made.
package simnet
