package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The ways in which a shovel can log in.
const (
	Plain    = "plain"
	AMQPlain = "amqplain"
	External = "external"
)

// A URI says how a shovel reaches one of its ends.
type URI struct {
	// Address is a host and a port. A local end has none, and then only its Vhost counts.
	Address, Vhost string
	User, Password string
	Mechanisms     []string
	// Heartbeat is zero to leave the choice to the other broker, and Timeout to leave it to the shovel.
	Heartbeat, Timeout time.Duration
	TLS                *TLS // nil for amqp://

	shown, masked string
}

// TLS is what the query of an amqps:// URI says. The files are on the node that runs the shovel.
type TLS struct {
	CAFile, CertFile, KeyFile, KeyPassword string
	// ServerName is the name that the other broker's certificate must have, or empty for any.
	ServerName string
	Verify     bool
}

// LocalURI returns the URI of a vhost of this broker.
func LocalURI(vhost string) URI { return URI{Vhost: vhost, shown: "amqp:///" + url.PathEscape(vhost)} }

// Local says that the URI stands for the broker that has the shovel.
func (u URI) Local() bool { return u.Address == "" }

// UsesKey says that the URI presents a key from the node's files.
func (u URI) UsesKey() bool { return u.TLS != nil && u.TLS.KeyFile != "" }

// String leaves out the login and the query, which is where secrets are.
func (u URI) String() string { return u.shown }

// parseURI reads a URI as RabbitMQ does. Its errors quote none of it.
func parseURI(text string) (u URI, err error) {
	const escapes = "in a user, a password or a vhost, write / as %2F, @ as %40, # as %23, ? as %3F and % as %25"
	text = strings.TrimSpace(text)
	scheme, rest, found := strings.Cut(text, "://")
	port := map[string]string{"amqp": "5672", "amqps": "5671"}[strings.ToLower(scheme)]
	if !found || port == "" {
		return u, errors.New("must begin with amqp:// or amqps://")
	}
	parsed, err := url.Parse(text)
	// A password with a bare / or ? can pass for a port and a path, which would then be shown.
	if end := strings.IndexAny(rest, "/?"); err != nil || strings.Contains(rest, "#") || end >= 0 && strings.Contains(rest[end:], "@") {
		return u, errors.New("is not a valid URI: " + escapes)
	}
	query, err := url.ParseQuery(strings.ReplaceAll(parsed.RawQuery, "+", "%2B"))
	path := strings.TrimPrefix(parsed.EscapedPath(), "/")
	if err != nil || strings.Contains(path, "/") {
		return u, errors.New("is not a valid URI: " + escapes)
	}
	if hasStrayPassword(parsed, query) {
		return u, errors.New("has a password= within another part: write ? before the first parameter, and & before each of the others")
	}
	u = URI{Vhost: cmp.Or(strings.TrimPrefix(parsed.Path, "/"), "/"), User: "guest", Password: "guest"}
	if parsed.User != nil {
		u.User = parsed.User.Username()
		if password, given := parsed.User.Password(); given {
			u.Password = password
		}
	}
	u.shown, u.masked = parsed.Scheme+"://"+parsed.Host+parsed.EscapedPath(), mask(*parsed)
	number, err := strconv.ParseUint(cmp.Or(parsed.Port(), port), 10, 16)
	switch {
	case strings.Contains(u.User+u.Password, "\x00"):
		return u, errors.New("has a NUL in its user or password")
	case len(u.Vhost) > math.MaxUint8:
		return u, errors.New("has a vhost of more than 255 bytes")
	case parsed.Host == "":
		return u, nil
	case parsed.Hostname() == "":
		return u, errors.New("has a port but no host")
	case err != nil || number == 0:
		return u, errors.New("has a port that is not from 1 to 65535")
	}
	u.Address = net.JoinHostPort(strings.ToLower(parsed.Hostname()), strconv.FormatUint(number, 10))
	if parsed.Scheme == "amqps" {
		u.TLS, err = readTLS(query, parsed.Hostname())
		if err != nil {
			return u, err
		}
	}
	return u, u.readQuery(query)
}

// openParameters are the query parameters that hold no secret. Any other may be a password, if only under a misspelt name.
var openParameters = strings.Fields("heartbeat connection_timeout auth_mechanism cacertfile certfile keyfile verify server_name_indication")

// hasStrayPassword finds a password that a wrong separator has made part of a host, a vhost or a file's name, which errors
// quote.
func hasStrayPassword(uri *url.URL, query url.Values) bool {
	parts := []string{uri.Host, uri.Path}
	for _, name := range openParameters {
		parts = append(parts, query[name]...)
	}
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToLower(part), "password=") })
}

func mask(uri url.URL) string {
	const hidden = "xxxxx" // as Redacted has it
	parameters := strings.Split(uri.RawQuery, "&")
	for i, parameter := range parameters {
		switch name, _, named := strings.Cut(parameter, "="); {
		case parameter == "" || slices.Contains(openParameters, name):
		case named:
			parameters[i] = name + "=" + hidden
		default:
			parameters[i] = hidden
		}
	}
	if user, _, joined := strings.Cut(uri.User.Username(), ":"); joined { // the colon was escaped with the rest
		uri.User = url.UserPassword(user, hidden)
	}
	uri.RawQuery = strings.Join(parameters, "&")
	if uri.Host == "" && uri.User == nil && uri.Path == "" {
		return strings.Replace(uri.String(), ":", "://", 1) // net/url leaves out the slashes
	}
	return uri.Redacted()
}

// readQuery ignores the parameters that it does not know, as RabbitMQ does.
func (u *URI) readQuery(query url.Values) error {
	seconds, err := strconv.ParseUint(cmp.Or(query.Get("heartbeat"), "10"), 10, 16)
	if err != nil {
		return errors.New("has a heartbeat that is not a number of seconds up to 65535")
	}
	millis, err := strconv.ParseUint(cmp.Or(query.Get("connection_timeout"), "0"), 10, 32)
	if err != nil {
		return errors.New("has a connection_timeout that is not a number of milliseconds")
	}
	u.Heartbeat, u.Timeout = time.Duration(seconds)*time.Second, time.Duration(millis)*time.Millisecond
	for _, name := range query["auth_mechanism"] {
		name = strings.ToLower(name)
		if !slices.Contains([]string{Plain, AMQPlain, External}, name) {
			return fmt.Errorf("has an auth_mechanism that is not %s, %s or %s", Plain, AMQPlain, External)
		}
		u.Mechanisms = append(u.Mechanisms, name)
	}
	if u.Mechanisms == nil {
		u.Mechanisms = []string{Plain, AMQPlain}
	}
	return nil
}

func readTLS(query url.Values, host string) (*TLS, error) {
	t := &TLS{
		CAFile: query.Get("cacertfile"), CertFile: query.Get("certfile"), KeyFile: cmp.Or(query.Get("keyfile"), query.Get("certfile")),
		KeyPassword: query.Get("password"), ServerName: cmp.Or(query.Get("server_name_indication"), host), Verify: query.Get("verify") != "verify_none",
	}
	switch {
	case t.Verify && cmp.Or(query.Get("verify"), "verify_peer") != "verify_peer":
		return nil, errors.New("has a verify that is not verify_peer or verify_none")
	case t.CertFile == "" && t.KeyFile != "":
		return nil, errors.New("has a keyfile but no certfile")
	case t.ServerName == "disable":
		t.ServerName = ""
	}
	return t, nil
}
