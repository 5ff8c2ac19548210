// Package routing matches a message against the bindings of one exchange.
//
// It owns the table of exchange types and a matcher for each. A matcher is generic in what its
// bindings lead to, and knows nothing of names, permissions, sockets or locks.
//
// Bind and Unbind cost as much as that one binding, however many others there are, though a modulus
// hash also shifts a slice of them. Match changes
// only the caller's Scratch and allocates nothing once that has grown, unless a headers binding
// compares nested tables or arrays. A headers, consistent-hash or local-random match visits every binding.
// Any number of goroutines may match at once; the caller keeps Bind and Unbind apart from them and
// from each other.
package routing
