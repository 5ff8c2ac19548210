package httpapi

var permittedRoutes = []route{
	{"GET", "/api/usagi/permitted/{vhost}", management, showPermitted},
}

// showPermitted says what the caller may do with the queue or the exchange in ?name. Without a name, it says whether there is
// any name for which they may.
func showPermitted(r *request) (any, error) {
	return r.catalog.RightsOf(r.caller.Principal).Permitted(r.vhost(), r.query.Get("name")), nil
}
