// Command gen writes package amqpwire's method structs and their codecs, from methods.txt, to the file
// that its argument names. The same table always gives the same bytes. It has no state.
package main
