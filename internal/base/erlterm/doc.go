// Package erlterm reads Erlang's terms as they are written in settings. It evaluates nothing.
//
// Its errors give a line and never quote the text, which may hold a password. The package has no state.
package erlterm
