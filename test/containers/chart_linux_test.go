package containers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	chart    = repository + "/packaging/helm/usagi"
	anyImage = "--set=image.repository=usagi,image.tag=test"
)

// A release of the chart is named usagi, and has a namespace that admits only restricted pods.
type release struct {
	*kubelet
	values string // a file
}

func newRelease(t *testing.T, plane *controlPlane, namespace, values string) *release {
	t.Parallel()
	must(t, plane.do("POST", "/api/v1/namespaces", object{"metadata": object{"name": namespace, "labels": object{"pod-security.kubernetes.io/enforce": "restricted"}}}, nil))
	r := &release{startKubelet(t, plane, namespace), newDir() + "/values.yaml"}
	must(t, os.WriteFile(r.values, []byte(values), 0o600))
	return r
}

func (r *release) helm(args ...string) *exec.Cmd {
	cmd := exec.Command("helm", append(args, "--kubeconfig", r.dir+"/kubeconfig", "--namespace", r.namespace)...)
	cmd.Env = []string{"HOME=" + newDir()}
	return cmd
}

func (r *release) upgrade(settings string) *exec.Cmd {
	return r.helm("upgrade", "--install", "usagi", chart, anyImage, "--values", r.values, "--set", settings)
}

// awaitPods returns once the StatefulSet has so many, all of them ready and up to date, and they are the cluster.
func (r *release) awaitPods(count int) {
	t := r.t
	t.Helper()
	await(t, fmt.Sprint(count, " pods are ready"), func() bool {
		var set struct {
			Metadata struct{ Generation int }
			Status   struct{ ObservedGeneration, Replicas, ReadyReplicas, UpdatedReplicas int }
		}
		must(t, r.do("GET", "/apis/apps/v1/namespaces/"+r.namespace+"/statefulsets/usagi", nil, &set))
		s := set.Status
		return s.ObservedGeneration == set.Metadata.Generation && s.Replicas == count && s.ReadyReplicas == count && s.UpdatedReplicas == count
	})
	await(t, fmt.Sprint("the cluster has ", count, " nodes, and is healthy"), func() bool {
		var status apitypes.ClusterStatus
		must(t, json.Unmarshal([]byte(r.exec("usagi", "cluster", "status", "--json")), &status))
		return len(status.Nodes) == count && !slices.ContainsFunc(status.Shards, func(s apitypes.Shard) bool {
			return s.State != apitypes.Healthy || len(s.Replicas) < min(count, 3)
		})
	})
}

func (r *release) exec(command ...string) string {
	r.t.Helper()
	return run(r.t, r.pod("usagi-0").main.Load().command(command...))
}

func (r *release) login(user string) amqp.Config {
	var secret struct{ Data map[string][]byte }
	must(r.t, r.do("GET", r.path("secrets", "usagi"), nil, &secret))
	return login(user, string(secret.Data["password"]))
}

func (r *release) urls(scheme string) func() []string {
	return func() (urls []string) {
		for _, address := range r.endpoints(scheme) {
			urls = append(urls, scheme+"://"+address)
		}
		return urls
	}
}

func (r *release) evict(name string) error {
	return r.do("POST", r.path("pods", name, "eviction"), object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": name}}, nil)
}

func TestTheChartLosesNoConfirmedMessage(t *testing.T) {
	need(t, "helm", "etcd", "kube-apiserver", "kube-controller-manager")
	plane := startControlPlane(t)

	t.Run("a volume is lost during a rolling update", func(t *testing.T) {
		r := newRelease(t, plane, "roll", `definitions: {vhosts: [{name: shop}]}`)
		run(t, r.upgrade("replicas=3"))
		r.awaitPods(3)
		tr := startTraffic(t, r.login("admin"), r.urls("amqp"))
		r.exec("rabbitmqctl", "delete_vhost", "shop")
		wantMetrics(t, "http://"+r.endpoints("prometheus")[0]+"/metrics")
		if strings.Contains(r.pod("usagi-0").main.Load().output(), "a setting") {
			t.Error("the node has something to say of its settings")
		}

		r.held.Store("usagi-0", true)
		must(t, r.do("DELETE", r.path("persistentvolumeclaims", "data-usagi-0"), nil, nil))
		await(t, "a pod may be evicted", func() bool { return r.evict("usagi-0") == nil })
		if err := r.evict("usagi-1"); err == nil || !strings.Contains(err.Error(), "disruption budget") {
			t.Fatal("the eviction of a second pod gave", err)
		}
		await(t, "the pod is gone", func() bool { return r.pod("usagi-0") == nil })
		last := r.pod("usagi-2")
		run(t, r.upgrade("extraConfig=heartbeat = 30"))
		for range 5 {
			tr.goesOn("while the update waits for the missing pod")
		}
		if r.pod("usagi-2") != last {
			t.Error("a second pod has stopped")
		}
		r.held.Clear()
		r.awaitPods(3)
		tr.goesOn("after the update")
		if r.pod("usagi-2") == last || strings.Contains(r.exec("rabbitmqctl", "list_vhosts"), "shop") {
			t.Error("the pods must have been made anew, and must not have imported the same definitions again")
		}
		tr.audit()
	})

	t.Run("five nodes and back", func(t *testing.T) {
		r := newRelease(t, plane, "scale", "")
		run(t, r.upgrade("replicas=3"))
		r.awaitPods(3)
		tr, first := startTraffic(t, r.login("admin"), r.urls("amqp")), r.pod("usagi-0")
		run(t, r.upgrade("replicas=5"))
		r.awaitPods(5)
		r.exec("usagi", "cluster", "rebalance")
		tr.goesOn("with five")
		run(t, r.upgrade("replicas=3"))
		r.awaitPods(3)
		tr.goesOn("with three")
		run(t, r.helm("rollback", "usagi"))
		r.awaitPods(5)
		tr.goesOn("with the volumes of removed nodes")
		if r.pod("usagi-0") != first {
			t.Error("scaling has restarted a pod")
		}
		tr.audit()
	})

	t.Run("from one node to three and back, with TLS", func(t *testing.T) {
		r := newRelease(t, plane, "tls", `
auth: {username: $(POD_NAME)}
tls: {existingSecret: tls, verifyClients: true}
kafka: {enabled: true}
antiAffinity: preferred
podSecurityContext: {runAsUser: 12345, runAsGroup: 54321, fsGroup: 54321}`)
		cert, trust := newCertificate(t, "usagi.tls.svc")
		must(t, r.do("POST", r.path("secrets"), object{"metadata": object{"name": "tls"}, "data": object{"tls.crt": cert.cert, "tls.key": cert.key, "ca.crt": cert.cert}}, nil))
		run(t, r.upgrade("replicas=1"))
		r.awaitPods(1)
		config := r.login("$(POD_NAME)")
		config.TLSClientConfig = trust.Clone()
		config.TLSClientConfig.Certificates = nil
		if _, err := amqp.DialConfig(r.urls("amqps")()[0], config); err == nil {
			t.Error("a client without a certificate was let in")
		}
		config.TLSClientConfig = trust
		tr := startTraffic(t, config, r.urls("amqps"))
		r.exec("sh", "-ec", `for port in 5671 15671 9093; do usagi ctl check_port_listener $port; done
			for port in 5672 15672 9092; do if usagi ctl check_port_listener $port; then exit 1; fi; done`)

		run(t, r.upgrade("replicas=3"))
		r.awaitPods(3)
		tr.goesOn("with three")
		run(t, r.upgrade("replicas=1"))
		r.awaitPods(1)
		tr.goesOn("with one")
		run(t, r.helm("uninstall", "usagi"))
		await(t, "the pod is gone", func() bool { return r.pod("usagi-0") == nil })
		run(t, r.upgrade("replicas=1"))
		r.awaitPods(1)
		tr.goesOn("after a new install")
		tr.audit()
	})

	t.Run("kubectl scale is undone", func(t *testing.T) {
		r := newRelease(t, plane, "kubectl", "terminationGracePeriodSeconds: 31")
		run(t, r.upgrade("replicas=3"))
		r.awaitPods(3)
		tr := startTraffic(t, r.login("admin"), r.urls("amqp"))
		scale := func(replicas int) {
			must(t, r.do("PATCH", "/apis/apps/v1/namespaces/kubectl/statefulsets/usagi/scale", object{"spec": object{"replicas": replicas}}, nil))
		}
		scale(0)
		await(t, "the pods are gone", func() bool { return len(r.endpoints("cluster")) == 0 })
		scale(3)
		r.awaitPods(3)
		tr.goesOn("with the pods back")
		tr.audit()
	})
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	need(t, "helm")
	run(t, exec.Command("helm", "lint", "--strict", chart, anyImage, "--set=serviceMonitor.enabled=true"))
	refused(t, exec.Command("helm", "template", chart), "set image.repository")
	for settings, reason := range map[string]string{
		"replicas=2":             "two nodes",
		"replicas=0":             "replicas",
		"replicaCount=3":         "replicaCount",
		"tls.verifyClients=true": "needs tls.existingSecret",
		"fullnameOverride=a.b":   "fullnameOverride",
		"definitions.vhosts[0].name=a,existingDefinitionsSecret=b": "not both",
	} {
		refused(t, exec.Command("helm", "template", chart, anyImage, "--set", settings), reason)
	}
}
