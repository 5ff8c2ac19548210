package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// sameOrigin recognises a browser's request from another site by the headers that no page can forge.
var sameOrigin = http.NewCrossOriginProtection()

// checkOrigin tells a browser what another site's page may do, and refuses it the rest. A browser
// adds its cached login to a form that any page posts, so a login alone proves no intent.
func (r *request) checkOrigin(methods []string) error {
	options, header, origin := &r.server.options, r.w.Header(), r.Header.Get("Origin")
	header.Set("Vary", "origin")
	named, anySite := origin != "" && slices.Contains(options.CORSOrigins, origin), origin != "" && slices.Contains(options.CORSOrigins, "*")
	switch {
	case named:
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	case anySite:
		header.Set("Access-Control-Allow-Origin", "*") // which a browser does not accept for a cached login
	}
	if (named || anySite) && r.Method == http.MethodOptions {
		header.Set("Access-Control-Allow-Methods", strings.Join(methods, ", "))
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		if seconds := int(options.CORSMaxAge.Seconds()); seconds > 0 {
			header.Set("Access-Control-Max-Age", strconv.Itoa(seconds))
		}
	}
	preflighted := r.Method != http.MethodPost || r.mediaType() == "application/json"
	if named || anySite && preflighted || sameOrigin.Check(r.Request) == nil {
		return nil
	}
	return &failure{http.StatusForbidden, "forbidden", "a page of another site may change nothing, unless management.cors.allow_origins lists it"}
}
