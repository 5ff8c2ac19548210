package embedded

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi"
)

func TestAnEmbeddedBrokerHeedsOnlyItsConfig(t *testing.T) {
	t.Setenv("RABBITMQ_DEFAULT_USER", "other")
	t.Setenv("USAGI_CONFIG", "missing")
	plain := startIn(t, t.TempDir())
	dial(t, "amqp://guest:guest@"+plain.AMQPAddr())
	if plain.HTTPAddr() != "" || plain.HTTPURL() != "" {
		t.Errorf("it serves HTTP on %s", plain.HTTPAddr())
	}

	file := filepath.Join(t.TempDir(), "test.conf")
	must(t, os.WriteFile(file, []byte("default_user = ada\ndefault_pass = p@ss/word\ndefault_vhost = a/b\nmanagement.path_prefix = mq"), 0o600))
	b, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: anyPort, HTTPAddr: anyPort, ConfigFile: file})
	must(t, err)
	defer b.Close()
	if vhost := dial(t, b.AMQPURL()).conn.Config.Vhost; vhost != "a/b" {
		t.Errorf("the vhost is %q", vhost)
	}
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(b.HTTPURL() + "/api/whoami")
	must(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Error(reply.Status)
	}
}

// Programs may compare Configs, so no field of one can be a slice.
var _ map[usagi.Config]bool

func TestAnEmbeddedBrokersClusterSettingsAreChecked(t *testing.T) {
	const secret = "sixteen characters"
	for c, want := range map[usagi.Config]string{
		{Join: "127.0.0.1:1"}:                                                 "needs --cluster,",
		{ClusterAddr: anyPort}:                                                "needs --cluster-secret-file",
		{ClusterAddr: anyPort, ClusterSecret: "short"}:                        "fewer than 16",
		{ClusterAddr: anyPort, ClusterSecret: secret, Join: "127.0.0.1:1,:2"}: `":2" is not a host`,
	} {
		c.DataDir, c.AMQPAddr = t.TempDir(), anyPort
		if b, err := usagi.Start(c); err == nil {
			t.Errorf("%+v started, and stopped with %v", c, b.Close())
		} else if !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
