// Package apitypes declares the JSON of the HTTP API: RabbitMQ's objects, such as QueueInfo, and usagi's own reports, such as
// Diagnosis. The node fills these types in, and the commands and the console decode into them, so their json tags are part of
// the API. Times are Unix milliseconds, and zero if unknown. fields.go resolves the names of members that users supply at run
// time.
//
// Names, keys and bodies are as clients sent them, and so is any sentence that quotes one: whoever shows them must escape
// them. The package's only state is a cache of json tags, which is safe for concurrent use.
package apitypes
