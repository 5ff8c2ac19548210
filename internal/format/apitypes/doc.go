// Package apitypes is what a node says when it is asked "what is wrong?" or "where did my message
// go?". The core fills these types in, the API sends them as JSON, and the commands and the console
// read them back, so their JSON is part of the API. Times are Unix milliseconds, and zero if unknown.
//
// Names, keys and bodies are as clients gave them, and so is any sentence that quotes one: whoever
// shows them must escape them. The package has no state.
package apitypes
