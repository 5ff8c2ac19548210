package httpapi

var permittedRoutes = []route{
	{"GET", "/api/usagi/permitted/{vhost}", management, showPermitted},
}

// showPermitted says what the caller may do with a queue or an exchange of some ?name, or with none whether there is any
// name for which they may.
func showPermitted(r *request) (any, error) {
	return r.catalog.RightsOf(r.caller.Principal).Permitted(r.vhost(), r.query.Get("name")), nil
}
