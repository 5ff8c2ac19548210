// Package doctor says what is wrong with a node now, in words that name the object and the fix.
//
// Each kind of fault is one entry of the table in doctor.go. A check reads what the broker counts
// anyway, so an examination costs nothing until it is asked for, and changes nothing.
// It lists what it could not examine, and claims nothing about that.
// The package has no state.
package doctor
