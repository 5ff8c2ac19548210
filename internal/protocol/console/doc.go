// Package console is the web console: HTML pages, which work without their scripts.
//
// It is a client of the HTTP API, in the same process. A session holds the API as one user, and can
// reach the broker in no other way, so tags and permissions are decided there and only there. Here,
// offers.go merely hides the links that would be refused.
//
// Every page is one entry of the table in pages.go. Its function asks the API and returns a view,
// which a template turns into HTML. Addresses are relative and one segment long, with names in the
// query, since a browser would take the names "." and ".." for parts of a path. A template passes
// whatever a client could have named or sent through the function line or lines.
//
// Whatever is posted goes through form.go, and what needs confirming through preview.go.
//
// The sessions, the submissions and the jobs each have one lock. All else is either constant or belongs to one request.
package console
