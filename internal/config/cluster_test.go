package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	encoding "golang.org/x/text/encoding/unicode"
)

const aSecret = "s3cret-of-the-nödes"

func TestAClustersAddressesAreCompleted(t *testing.T) {
	host := hostname()
	for given, want := range map[[2]string][2]string{
		{"7"}:                          {":7", host + ":7"},
		{":7"}:                         {":7", host + ":7"},
		{"0.0.0.0"}:                    {"0.0.0.0:25672", host + ":25672"},
		{"[::]:7"}:                     {"[::]:7", host + ":7"},
		{"::1"}:                        {"[::1]:25672", "[::1]:25672"},
		{"node1"}:                      {"node1:25672", "node1:25672"},
		{"10.0.0.1:7"}:                 {"10.0.0.1:7", "10.0.0.1:7"},
		{"127.0.0.1:0"}:                {"127.0.0.1:0", ""},
		{":7", "outside"}:              {":7", "outside:7"},
		{":7", "outside:8"}:            {":7", "outside:8"},
		{"127.0.0.1:0", "127.0.0.1:8"}: {"127.0.0.1:0", "127.0.0.1:8"},
	} {
		c := site{}.load(t, Flags{Cluster: ClusterFlags{Address: given[0], Advertised: given[1], Secret: aSecret + "\n"}})
		same(t, c.Cluster, Cluster{Address: want[0], Advertised: want[1], Secret: []byte(aSecret)})
	}
}

func TestAClustersFlagsBeatItsVariablesWhichBeatItsKeys(t *testing.T) {
	same(t, site{}.load(t, Flags{}).Cluster, Cluster{})
	s := site{
		"key": aSecret + "1", "variable": aSecret + "2", "flag": aSecret + "3",
		mainFile: "cluster.listen = 1\ncluster.advertised = key\ncluster.secret_file = key\ncluster.size = 3\ncluster.join.1 = a\ncluster.join.2 = b:2, a:25672",
	}
	same(t, s.load(t, Flags{}).Cluster, Cluster{":1", "key:1", []byte(aSecret + "1"), []string{"a:25672", "b:2"}, 3})

	s["$USAGI_CLUSTER"], s["$USAGI_CLUSTER_ADVERTISED"], s["$USAGI_CLUSTER_SECRET_FILE"] = "2", "variable", "variable"
	s["rabbitmq/rabbitmq-env.conf"] = "USAGI_JOIN=c,d\nUSAGI_CLUSTER_SIZE=4"
	c := s.load(t, Flags{})
	same(t, c.Cluster, Cluster{":2", "variable:2", []byte(aSecret + "2"), []string{"c:25672", "d:25672"}, 4})
	same(t, noticed(c), []string(nil))

	c = s.load(t, Flags{Cluster: ClusterFlags{Address: "3", Advertised: "flag", SecretFile: "flag", Size: "5", Join: []string{"e,f:6", "::1"}}})
	same(t, c.Cluster, Cluster{":3", "flag:3", []byte(aSecret + "3"), []string{"e:25672", "f:6", "[::1]:25672"}, 5})

	c = s.load(t, Flags{Cluster: ClusterFlags{Address: None}})
	same(t, c.Cluster, Cluster{})
	same(t, len(c.Notices), 4)
}

const inCluster = "cluster.listen = 1\ncluster.secret_file = secret\n"

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	const want = aSecret + "\nsecond line"
	windows := strings.ReplaceAll(want+"\n", "\n", "\r\n")
	saved := []string{want, want + "\n", " " + want + " \n\n", windows, "\ufeff" + windows}
	for _, order := range []encoding.Endianness{encoding.LittleEndian, encoding.BigEndian} {
		text, err := encoding.UTF16(order, encoding.UseBOM).NewEncoder().String(windows)
		must(t, err)
		saved = append(saved, text)
	}
	for _, text := range saved {
		same(t, string(site{mainFile: inCluster, "secret": text}.load(t, Flags{}).Cluster.Secret), want)
	}
}

func TestAClustersMistakesAreNamed(t *testing.T) {
	site{"$USAGI_JOIN": "a"}.refused(t, "USAGI_JOIN", "needs --cluster,")
	site{mainFile: "cluster.secret_file = x.pem"}.refused(t, "rabbitmq.conf:1", "needs --cluster,")
	site{mainFile: "cluster.advertised = a"}.refused(t, "needs --cluster,")
	site{"$USAGI_CLUSTER_SIZE": "3"}.refused(t, "USAGI_CLUSTER_SIZE", "needs --cluster,")
	for _, bad := range []string{"0", "-1", "three", "1001"} {
		site{mainFile: inCluster, "secret": aSecret, "$USAGI_CLUSTER_SIZE": bad}.refused(t, "USAGI_CLUSTER_SIZE:", "1000")
	}
	site{mainFile: "cluster.listen = 1"}.refused(t, "needs --cluster-secret-file")
	site{mainFile: inCluster}.refused(t, "rabbitmq.conf:2", "open secret: no such file")
	for text, want := range map[string]string{
		"": "is empty", "\ufeff\r\n": "is empty", "s3cretööööööööö\n": "fewer than 16", aSecret + "\xf6": "not UTF-8", aSecret + "\x00": "NUL",
	} {
		site{mainFile: inCluster, "secret": text}.refused(t, "cluster.secret_file", want)
	}
	for _, bad := range []string{"99999", "a:b", "a:", "tcp://a:1", "rabbit@a"} {
		site{mainFile: inCluster, "secret": aSecret, "$USAGI_CLUSTER": bad}.refused(t, "USAGI_CLUSTER:", "is not a port, a host or both")
	}
	for _, bad := range []string{"25672", ":25672", "0.0.0.0", "a:0", "a,,b", "a b", "rabbit@a"} {
		site{mainFile: inCluster, "secret": aSecret, "$USAGI_JOIN": bad}.refused(t, "USAGI_JOIN:", "is not a host that the nodes can reach")
	}
	site{mainFile: inCluster + "cluster.advertised = a", "secret": aSecret, "$USAGI_CLUSTER": "0"}.refused(t, "cluster.advertised", "needs a port")

	_, err := Load(site{}.machine(t), Flags{Cluster: ClusterFlags{Secret: aSecret}})
	if text := fmt.Sprint(err); !strings.Contains(text, "ClusterSecret: this needs --cluster") || strings.Contains(text, "s3cret") {
		t.Error(err)
	}
}

func TestASecretThatAllCanReadGivesANotice(t *testing.T) {
	m := site{mainFile: inCluster, "secret": aSecret}.machine(t)
	for mode, want := range map[os.FileMode][]string{0o600: nil, 0o640: nil, 0o644: {"cluster.secret_file at " + mainFile + ":2"}} {
		must(t, os.Chmod("secret", mode))
		c, err := Load(m, Flags{})
		must(t, err)
		same(t, noticed(c), want)
	}
}
