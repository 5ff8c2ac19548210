// Package console is the web console: HTML pages, which work without their scripts.
//
// It is a client of the HTTP API, in the same process. A session holds the API as one user, and can reach the broker in no
// other way, so tags and permissions are decided there and only there. Here, access.go merely hides the links that would be
// refused.
//
// Every page is one entry of the table in pages.go. Its function decodes the API's replies into the types of apitypes and
// returns a view, which a template turns into HTML. Addresses are relative and one segment long, with names in the query,
// since a browser would take the names "." and ".." for parts of a path. A template passes whatever a client could have named
// or sent through the function line or lines.
//
// A table is a listing (list.go) of fields (fields.go) that point into one row. The members to fetch and to sort by follow
// from those pointers. A field that reads any other member must have it in the listing's also.
//
// Whatever is posted goes through form.go, and what needs confirming through preview.go.
//
// The sessions, the submissions and the jobs each have one lock. A post holds its submission's acting lock throughout, and
// takes those within it. All else is either constant or belongs to one request.
package console
