package nodeclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/config"
)

// connectTimeout bounds each step of reaching a node.
const connectTimeout = 15 * time.Second

// Target says which node is meant. The zero Target is that of USAGI_URL, or else the local one.
type Target struct {
	URL, DataDir string
	// CAFile holds the authorities to trust for https, in place of the system's.
	CAFile string
	// Adjust, if it is set, may change how a URL is reached.
	Adjust func(*http.Transport) error
}

// AddFlags adds the flags that every client command has.
func (t *Target) AddFlags(flags *pflag.FlagSet) {
	flags.Var(nonEmptyFlag{&t.DataDir}, "data-dir", "reach the node that runs in `DIR` (or USAGI_DATA_DIR)")
	flags.Var(nonEmptyFlag{&t.URL}, "url", "reach the node at `URL`, as http://USER:PASSWORD@HOST:PORT (or USAGI_URL)")
	flags.Var(nonEmptyFlag{&t.CAFile}, "ca-file", "for https, trust the authorities in `FILE` (or USAGI_CA_FILE)")
}

// A nonEmptyFlag refuses the empty string, so that an unset variable does not pick the local node.
type nonEmptyFlag struct{ value *string }

func (f nonEmptyFlag) String() string { return *f.value }
func (f nonEmptyFlag) Type() string   { return "string" }

func (f nonEmptyFlag) Set(value string) error {
	*f.value = value
	if value == "" {
		return errors.New("it is empty")
	}
	return nil
}

// New returns a client of the target. It does not connect yet.
func New(t Target) (*API, error) {
	if t.DataDir == "" {
		t.URL = cmp.Or(t.URL, os.Getenv("USAGI_URL"))
	}
	switch {
	case t.URL == "":
		return local(t.DataDir)
	case t.DataDir != "":
		return nil, errors.New("give --url or --data-dir, not both")
	}
	api, err := remote(t.URL, cmp.Or(t.CAFile, os.Getenv("USAGI_CA_FILE")))
	if err == nil && t.Adjust != nil {
		err = t.Adjust(api.transport)
	}
	return api, err
}

func local(dataDir string) (_ *API, err error) {
	if dataDir == "" {
		dataDir, err = config.FindDataDir()
		if err != nil {
			return nil, err
		}
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return config.DialSocket(ctx, dataDir) }
	return &API{base: "http://localhost", dataDir: dataDir, transport: &http.Transport{DialContext: dial}}, nil
}

func remote(address, caFile string) (*API, error) {
	u, err := url.Parse(strings.TrimSpace(address)) // its error would quote the password
	switch {
	// An @ after the host is the end of a password that has a / in it, and so is no host at all.
	case err != nil || u.Host == "" || strings.Contains(u.Path, "@") || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the URL must be http://USER:PASSWORD@HOST:PORT, or https; percent-encode any / ? # or % in the password")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the URL must begin with http:// or https://, and lead to the HTTP API, which is usually on port 15672")
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout, TLSClientConfig: &tls.Config{},
	}
	if caFile != "" {
		transport.TLSClientConfig.RootCAs, err = Authorities(caFile)
		if err != nil {
			return nil, err
		}
	}
	prefix := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return &API{base: u.Scheme + "://" + u.Host + prefix, login: u.User, transport: transport}, nil
}

// Authorities reads a file of certificates to trust.
func Authorities(file string) (*x509.CertPool, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the authorities: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", file)
	}
	return pool, nil
}

// Names lists what is at a path, for a shell to complete. It returns nothing if that fails or is slow,
// and leaves out the names that a shell would print raw.
func Names(ctx context.Context, t Target, path ...string) (names []string) {
	node, err := New(t)
	if err != nil {
		return nil
	}
	defer node.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var items []struct{ Name string }
	_ = node.Get(ctx, Path(path...)+"?columns=name&disable_stats=true", &items)
	for _, item := range items {
		if item.Name != "" && termsafe.Line(item.Name) == item.Name {
			names = append(names, item.Name)
		}
	}
	return names
}
