// Package auth logs clients in, for every protocol. It turns what a client presents into a
// catalog.Principal, which the protocol then hands to the broker with each request.
//
// A protocol that speaks SASL passes the client's responses to an [Exchange], whose mechanism reads
// [Credentials] from them. One that does not, such as HTTP, makes the Credentials itself. Either way they go to
// [Authenticator.LogIn], which applies the loopback rule, asks each [Backend] in turn, and counts the result.
//
// No login gives the owner, a principal without a name, or one that has expired. The text of a refusal
// is for the log: it would tell a stranger which users exist. No error quotes a password.
//
// An Authenticator is safe for concurrent use and has no lock. An Exchange belongs to one goroutine.
package auth
