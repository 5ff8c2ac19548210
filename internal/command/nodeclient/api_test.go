package nodeclient

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func get(t *testing.T, target Target, path ...string) (reply string, err error) {
	c, err := New(target)
	if err != nil {
		return "", err
	}
	defer c.Close()
	err = c.Get(t.Context(), Path(path...), &reply)
	return reply, err
}

// mirror answers with the login and the path, or with the status that the path names.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	switch r.URL.Path {
	case "/api/401":
		w.WriteHeader(http.StatusUnauthorized)
	case "/api/302":
		http.Redirect(w, r, "/api/elsewhere", http.StatusFound)
	case "/api/404":
		http.NotFound(w, r)
	case "/api/page":
		fmt.Fprint(w, "<html>")
	default:
		fmt.Fprintf(w, `"%s %s %s"`, user, password, r.RequestURI)
	}
})

func TestAURLGivesTheLoginAndThePrefix(t *testing.T) {
	server := httptest.NewServer(mirror)
	defer server.Close()
	host := server.Listener.Addr().String()
	for url, want := range map[string]string{
		"http://u:p@" + host:                  "u p /api/queues/%2F/..//",
		" http://u:p%2F%23@" + host + "/\r\n": "u p/# /api/queues/%2F/..//",
		"http://u:p@ss@" + host + "/api/":     "u p@ss /api/queues/%2F/..//",
		"http://u:p@" + host + "/mq":          "u p /mq/api/queues/%2F/..//",
	} {
		t.Setenv("USAGI_URL", url)
		if got, err := get(t, Target{}, "queues", "/", "..", ""); got != want {
			t.Errorf("%q gives %q, %v", url, got, err)
		}
	}
	dir := t.TempDir()
	if _, err := get(t, Target{DataDir: dir}); err == nil || !strings.Contains(err.Error(), "no node is running in "+dir) {
		t.Errorf("a data directory should beat USAGI_URL, but gives %v", err)
	}
	if _, err := New(Target{DataDir: dir, URL: server.URL}); err == nil {
		t.Error("both flags are accepted")
	}
}

func TestErrorsNameTheCauseAndNeverThePassword(t *testing.T) {
	server := httptest.NewServer(mirror)
	defer server.Close()
	host := server.Listener.Addr().String()
	// Nothing listens on a client's own port, and unlike that of a closed server, nobody else can take it.
	deaf, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", host)
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	for _, c := range []struct{ url, path, want string }{
		{"http://u:s3cret@" + host, "401", `refused the login of user "u"`},
		{"http://" + host, "401", "needs a login"},
		{"http://u:s3cret@" + host, "302", "answered 302 Found"},
		{"http://u:s3cret@" + host, "404", "answered 404 Not Found"},
		{"http://u:s3cret@" + host, "page", "not that of a broker's HTTP API"},
		{"http://u:s3cret@" + deaf.LocalAddr().String(), "x", "connection refused"},
		{"https://u:s3cret@" + host, "x", "no answer from https://" + host},
		{"amqp://u:s3cret@" + host, "x", "must begin with http"},
		{"u:s3cret@" + host, "x", "must be http://USER"},
		{"http://u:s3cret%zz@" + host, "x", "percent-encode"},
		{"http://u:s3cret/x@" + host, "x", "percent-encode"},
		{"http://127.0.0.1:1/s3cret@" + host, "x", "percent-encode"},
		{"http://127.0.0.1:1?s3cret@" + host, "x", "percent-encode"},
		{"http://127.0.0.1:1#s3cret@" + host, "x", "percent-encode"},
	} {
		_, err := get(t, Target{URL: c.url}, c.path)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") || IsNotFound(err) {
			t.Errorf("%s at %s gives %v, not %q", c.path, c.url, err, c.want)
		}
	}
}

func TestHTTPSTrustsOnlyTheAuthorityThatIsNamed(t *testing.T) {
	t.Setenv("USAGI_CA_FILE", "")
	server := httptest.NewUnstartedServer(mirror)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	for ca, want := range map[string]string{file: "<nil>", "": "--ca-file", os.DevNull: "holds no certificate", file + "x": "no such file"} {
		if _, err := get(t, Target{URL: server.URL, CAFile: ca}, "x"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, not %q", ca, err, want)
		}
	}
}
