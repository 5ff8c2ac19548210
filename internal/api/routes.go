package api

// routes is the API, but for controlRoutes.
var routes = []route{
	{"GET", "/api/usagi/amqp", management, tunnel},
	{"GET", "/api/whoami", management, whoami},
}

func whoami(r *request) (any, error) {
	return object{"name": r.caller.name, "tags": r.caller.tags}, nil
}
