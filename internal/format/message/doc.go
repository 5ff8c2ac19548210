// Package message is a message as the broker keeps it: the bytes that its publisher sent, and when
// they came.
//
// Properties are checked once, on arrival, and stay in wire form from then on, so a consumer gets
// exactly what was published. Reading allocates nothing and returns slices of the input; rewriting
// makes a copy. The package has no state.
package message
