package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

type metadata struct {
	Name, UID, DeletionTimestamp string
	Labels                       map[string]string
}

type action struct{ Exec struct{ Command []string } }

type containerSpec struct {
	Command []string
	Env     []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	SecurityContext                             struct{ ReadOnlyRootFilesystem bool }
	StartupProbe, LivenessProbe, ReadinessProbe action
	Lifecycle                                   struct{ PreStop action }
}

type volumeSpec struct {
	Name      string
	ConfigMap struct{ Name string }
	Secret    struct {
		SecretName  string
		DefaultMode os.FileMode
	}
	PersistentVolumeClaim struct{ ClaimName string }
}

type podSpec struct {
	Metadata metadata
	Spec     struct {
		Hostname, Subdomain, RestartPolicy string
		SecurityContext                    struct{ RunAsUser, RunAsGroup, FSGroup int }
		InitContainers, Containers         []containerSpec
		Volumes                            []volumeSpec
	}
}

// A pod is one that the kubelet has taken on.
type pod struct {
	podSpec
	*sandbox
	log         string
	terminate   func()
	main        atomic.Pointer[container]
	ready       atomic.Bool
	terminating atomic.Bool
}

// A kubelet runs the pods of one namespace. It probes more often than they ask.
type kubelet struct {
	*controlPlane
	t         *testing.T
	namespace string
	held      sync.Map // the names of pods that are not to be started yet
	volumes   sync.Map // by the UID of the claim

	mu       sync.Mutex
	pods     map[string]*pod // that have an address, by name
	services []serviceSpec
}

func startKubelet(t *testing.T, plane *controlPlane, namespace string) *kubelet {
	k := &kubelet{controlPlane: plane, t: t, namespace: namespace, pods: map[string]*pod{}}
	var running sync.WaitGroup
	taken := map[string]*pod{} // by UID
	running.Go(func() {
		for clock.Pause(t.Context(), 150*time.Millisecond) {
			var pods struct{ Items []podSpec }
			k.check(k.do("GET", k.path("pods"), nil, &pods))
			for _, spec := range pods.Items {
				_, held := k.held.Load(spec.Metadata.Name)
				if p, deleted := taken[spec.Metadata.UID], spec.Metadata.DeletionTimestamp != ""; p != nil && deleted {
					p.terminating.Store(true)
					p.terminate()
				} else if p == nil && !held && !deleted {
					life, terminate := context.WithCancel(t.Context())
					p = &pod{podSpec: spec, log: newDir() + "/log", terminate: terminate}
					taken[spec.Metadata.UID] = p
					running.Go(func() { k.check(k.runPod(life, p)) })
				}
			}
			k.publishNames()
		}
	})
	t.Cleanup(func() {
		running.Wait()
		for _, p := range taken {
			if log, _ := os.ReadFile(p.log); t.Failed() {
				t.Logf("the log of %s:\n%s", p.Metadata.Name, log)
			}
		}
	})
	return k
}

func (k *kubelet) check(err error) {
	if err != nil && k.t.Context().Err() == nil {
		k.t.Error(err)
	}
}

func (k *kubelet) path(elements ...string) string {
	return "/api/v1/namespaces/" + k.namespace + "/" + strings.Join(elements, "/")
}

func (k *kubelet) pod(name string) *pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pods[name]
}

// runPod returns once a pod has been deleted, which ends life.
func (k *kubelet) runPod(life context.Context, p *pod) (err error) {
	name := p.Metadata.Name
	if k.do("POST", k.path("pods", name, "binding"), object{"metadata": object{"name": name, "uid": p.Metadata.UID}, "target": object{"name": "machine"}}, nil) != nil {
		return nil //nolint:nilerr // it has been deleted
	}
	p.sandbox, err = newSandbox(cmp.Or(p.Spec.Hostname, name))
	if err != nil {
		return err
	}
	k.mu.Lock()
	k.pods[name] = p
	k.mu.Unlock()
	err = k.runContainers(life, p)
	k.check(err)
	<-life.Done()
	k.mu.Lock()
	delete(k.pods, name)
	k.mu.Unlock()
	p.close()
	_ = k.do("DELETE", k.path("pods", name), object{"gracePeriodSeconds": 0, "preconditions": object{"uid": p.Metadata.UID}}, nil) // a finished one is gone already
	return nil
}

func (k *kubelet) runContainers(life context.Context, p *pod) error {
	volumes := map[string]string{}
	for _, v := range p.Spec.Volumes {
		dir, err := k.prepareVolume(v, p.Spec.SecurityContext.FSGroup)
		if err != nil {
			return err
		}
		volumes[v.Name] = dir
	}
	for _, spec := range p.Spec.InitContainers {
		c, err := p.start(spec, volumes)
		if err != nil {
			return err
		}
		<-c.exited
		if !c.process.ProcessState.Success() {
			return errors.New("an init container has failed")
		}
	}
	for {
		c, err := p.start(p.Spec.Containers[0], volumes)
		if err != nil {
			return err
		}
		p.main.Store(c)
		if p.Spec.RestartPolicy == "Never" {
			return k.finish(life, p, c)
		}
		k.supervise(life, p, c)
		if log := c.output(); k.t.Context().Err() == nil && !c.process.ProcessState.Success() && !strings.Contains(log, "has been removed from the cluster") {
			return fmt.Errorf("%s has ended with %v", p.Metadata.Name, c.process.ProcessState)
		}
		if !clock.Pause(life, time.Second) {
			return nil
		}
	}
}

func (k *kubelet) finish(life context.Context, p *pod, c *container) error {
	defer context.AfterFunc(life, func() { c.signal(syscall.SIGKILL) })()
	<-c.exited
	phase := map[bool]string{true: "Succeeded", false: "Failed"}[c.process.ProcessState.Success()]
	return k.do("PATCH", k.path("pods", p.Metadata.Name, "status"), object{"status": object{"phase": phase}}, nil)
}

// supervise probes a container until it ends, or else stops it when life does.
func (k *kubelet) supervise(life context.Context, p *pod, c *container) {
	spec, started := p.Spec.Containers[0], false
	defer k.setReady(p, false)
	for {
		pause := 200 * time.Millisecond
		if !started && c.passes(spec.StartupProbe.Exec.Command...) {
			started = c.passes(spec.LivenessProbe.Exec.Command...)
		}
		k.setReady(p, started && c.passes(spec.ReadinessProbe.Exec.Command...))
		if p.ready.Load() {
			pause = 2 * time.Second
		}
		select {
		case <-time.After(pause):
			continue
		case <-c.exited:
			return
		case <-life.Done():
		}
		hook := c.command(spec.Lifecycle.PreStop.Exec.Command...)
		if k.t.Context().Err() == nil && hook.Start() == nil {
			defer context.AfterFunc(k.t.Context(), func() { _ = hook.Process.Kill() })()
			_ = hook.Wait() // the container is stopped in any case
		}
		c.signal(syscall.SIGTERM)
		return
	}
}

func (k *kubelet) setReady(p *pod, ready bool) {
	if p.ready.Swap(ready) == ready {
		return
	}
	condition := object{"type": "Ready", "status": map[bool]string{true: "True", false: "False"}[ready], "lastTransitionTime": time.Now().Format(time.RFC3339)}
	k.check(k.do("PATCH", k.path("pods", p.Metadata.Name, "status"), object{"status": object{"phase": "Running", "conditions": []object{condition}}}, nil))
}

func (p *pod) start(spec containerSpec, volumes map[string]string) (*container, error) {
	as := p.Spec.SecurityContext
	c := &container{sandbox: p.sandbox, user: fmt.Sprint(as.RunAsUser, ":", as.RunAsGroup), readOnly: spec.SecurityContext.ReadOnlyRootFilesystem, log: p.log}
	references := []string{"$$", "$"}
	for _, v := range spec.Env {
		value := strings.NewReplacer(references...).Replace(v.Value)
		if v.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			value = p.Metadata.Name
		}
		c.env, references = append(c.env, v.Name+"="+value), append(references, "$("+v.Name+")", value)
	}
	for _, m := range spec.VolumeMounts {
		c.mounts = append(c.mounts, mount{volumes[m.Name], m.MountPath, m.ReadOnly})
	}
	return c, c.start(spec.Command...)
}

// prepareVolume returns a directory that is root's and the pod's group's. Files are links into ..data, as the kubelet makes them.
func (k *kubelet) prepareVolume(v volumeSpec, group int) (dir string, err error) {
	dir = newDir()
	var claim struct{ Metadata metadata }
	var configMap struct{ Data map[string]string }
	var secret struct{ Data map[string][]byte }
	switch {
	case v.PersistentVolumeClaim.ClaimName != "":
		err = k.do("GET", k.path("persistentvolumeclaims", v.PersistentVolumeClaim.ClaimName), nil, &claim)
		stored, _ := k.volumes.LoadOrStore(claim.Metadata.UID, dir)
		dir = stored.(string)
	case v.ConfigMap.Name != "":
		err = k.do("GET", k.path("configmaps", v.ConfigMap.Name), nil, &configMap)
	case v.Secret.SecretName != "":
		err = k.do("GET", k.path("secrets", v.Secret.SecretName), nil, &secret)
	}
	files := map[string][]byte{}
	maps.Copy(files, secret.Data)
	for name, text := range configMap.Data {
		files[name] = []byte(text)
	}
	for name, data := range files {
		file := dir + "/..data/" + name
		err = errors.Join(err, os.MkdirAll(dir+"/..data", 0o755), os.WriteFile(file, data, cmp.Or(v.Secret.DefaultMode, 0o644)),
			os.Chown(file, 0, group), os.Symlink("..data/"+name, dir+"/"+name))
	}
	return dir, errors.Join(err, os.Chown(dir, 0, group), os.Chmod(dir, 0o775|os.ModeSetgid))
}
