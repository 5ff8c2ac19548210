package rabbitadmin

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestOptionsBeatVariablesWhichBeatTheFile(t *testing.T) {
	isolate(t)
	must(t, os.WriteFile("conf", []byte("\ufeff[default]\r\nhostname = one\r\npassword = a#b;c\r\n"+
		"[toml]\nhostname = \"two\"\nport = 2\ntls = true\nusername = 'ada'\n[prefixed]\npath_prefix = /mq\nssl = True\n"), 0o600))
	for _, c := range []struct{ line, host, want string }{
		{"", "", "http://guest:guest@localhost:15672/"},
		{"-c conf", "", "http://guest:a%23b;c@one:15672/"},
		{"-c conf", "env", "http://guest:a%23b;c@env:15672/"},
		{"-c conf --hostname ::1 --pass=x/y", "env", "http://guest:x%2Fy@[::1]:15672/"},
		{"-c conf -N toml", "", "https://ada:guest@two:2/"},
		{"-c conf -N prefixed -P 3", "", "https://guest:guest@localhost:3/mq"},
		{"-U http://u:p@h:4/ignored", "", "http://u:p@h:4/"},
		{"-U https://h/mq/api -u ada", "", "https://ada:guest@h:443/mq/api"},
	} {
		t.Setenv("RABBITMQADMIN_TARGET_HOST", c.host)
		tool := &call{fields: map[string]any{}}
		must(t, tool.parse(strings.Fields("list queues "+c.line)))
		must(t, tool.applySettings())
		if got, err := tool.url(); got != c.want {
			t.Errorf("%q leads to %s, %v", c.line, got, err)
		}
	}
}

func TestACertificateIsCheckedAsFarAsTheOptionsSay(t *testing.T) {
	isolate(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	must(t, os.WriteFile("ca", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	port := server.URL[strings.LastIndex(server.URL, ":")+1:]
	for options, accepted := range map[string]bool{ // the certificate is for 127.0.0.1, and not for localhost
		"-H 127.0.0.1":                       false,
		"-H 127.0.0.1 --ssl-ca-cert-file ca": true,
		"--ssl-ca-cert-file ca":              false,
		"--ssl-ca-cert-file ca --ssl-disable-hostname-verification": true,
		"--ssl-disable-hostname-verification":                       false,
		"-k":                                                        true,
	} {
		if got := transcribe(t, "list queues --ssl -P "+port+" "+options, ""); (got == "No items\n[0]\n") != accepted {
			t.Errorf("%s gives %s", options, got)
		}
	}
}
