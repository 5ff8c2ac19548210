package containers

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"
)

const apiServer = "https://127.0.0.1:6443"

// A certificate is its own authority, and serves a client as well as a server.
type certificate struct{ cert, key []byte }

func newCertificate(t *testing.T, name string) (certificate, *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		DNSNames: []string{name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	c := certificate{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})}
	pair, err := tls.X509KeyPair(c.cert, c.key)
	must(t, err)
	config := &tls.Config{ServerName: name, RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	config.RootCAs.AddCert(pair.Leaf)
	return c, config
}

// A controlPlane is Kubernetes without machines, on the loopback of the tests' own network.
type controlPlane struct {
	dir, token string
	client     *http.Client
}

func startControlPlane(t *testing.T) *controlPlane {
	cert, trust := newCertificate(t, "kubernetes")
	k := &controlPlane{newDir(), rand.Text(), &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}}
	for name, text := range map[string]string{
		"cert": string(cert.cert), "key": string(cert.key), "tokens": k.token + ",test,test,system:masters\n",
		"kubeconfig": fmt.Sprintf(`current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: cert}}]
users: [{name: test, user: {token: %s}}]`, apiServer, k.token),
	} {
		must(t, os.WriteFile(k.dir+"/"+name, []byte(text), 0o600))
	}
	k.start(t, "etcd", "--data-dir=etcd")
	k.start(t, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address="+gateway,
		"--tls-cert-file=cert", "--tls-private-key-file=key", "--token-auth-file=tokens", "--service-cluster-ip-range=10.96.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file=key", "--service-account-signing-key-file=key",
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")
	await(t, "the API server is ready", func() bool { return k.do("GET", "/readyz", nil, nil) == nil })
	k.start(t, "kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--controllers=statefulset,job,disruption,garbagecollector")
	return k
}

func (k *controlPlane) start(t *testing.T, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = k.dir, []string{}, &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if cmd.ProcessState.Exited() {
			t.Errorf("%s has ended by itself:\n%s", program, &log)
		}
	})
}

type object = map[string]any

// do makes a request of the API server. A body or a result may be nil.
func (k *controlPlane) do(method, path string, body, result any) error {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, apiServer+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+k.token)
	if method == "PATCH" {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= 300:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	case err != nil || result == nil:
		return err
	}
	return json.Unmarshal(text, result)
}
