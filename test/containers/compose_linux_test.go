package containers

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A project is a compose file, as Compose has parsed it, and its containers.
type project struct {
	Services map[string]struct {
		Hostname, User string
		ReadOnly       bool `json:"read_only"`
		Command        []string
		Environment    map[string]string
		Healthcheck    struct{ Test []string }
		Ports          []struct{ Target int }
		Volumes        []struct{ Source, Target string }
		Secrets        []struct{ Source, Target, UID, Mode string }
	}
	Secrets map[string]struct{ Environment string }

	t       *testing.T
	volumes map[string]string
	running map[string]*container
	urls    sync.Map // by service
}

var composeVariables = map[string]string{"USAGI_PASSWORD": `a "b" #c'`, "USAGI_CLUSTER_SECRET": "0123456789abcdef0123456789abcdef"}

// composeConfig has all the variables but one.
func composeConfig(file, without string) *exec.Cmd {
	cmd := exec.Command("docker-compose", "--env-file", os.DevNull, "-f", repository+"/packaging/compose/"+file, "config", "--format", "json")
	cmd.Env = []string{"HOME=" + newDir()}
	for name, value := range composeVariables {
		if name != without {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

func (p *project) up(name string) {
	t, service := p.t, p.Services[name]
	c := &container{user: service.User, readOnly: service.ReadOnly}
	for name, value := range service.Environment {
		c.env = append(c.env, name+"="+value)
	}
	for _, v := range service.Volumes {
		if p.volumes[v.Source] == "" {
			dir, err := newVolume(v.Target, v.Source)
			must(t, err)
			p.volumes[v.Source] = dir
		}
		c.mounts = append(c.mounts, mount{from: p.volumes[v.Source], to: v.Target})
	}
	for _, s := range service.Secrets {
		dir := newDir()
		uid, _ := strconv.Atoi(s.UID)
		mode, _ := strconv.ParseUint(s.Mode, 8, 32)
		must(t, os.WriteFile(dir+"/"+filepath.Base(s.Target), []byte(composeVariables[p.Secrets[s.Source].Environment]), os.FileMode(mode)))
		must(t, os.Chown(dir+"/"+filepath.Base(s.Target), uid, 0))
		c.mounts = append(c.mounts, mount{dir, filepath.Dir(s.Target), true})
	}
	p.running[name] = c.up(t, service.Hostname, service.Command...)
	p.urls.Store(name, fmt.Sprintf("amqp://%s:%d", c.ip, service.Ports[0].Target))
	p.publishNames()
}

func (p *project) down(name string) {
	p.running[name].down(p.t)
	delete(p.running, name)
	p.urls.Delete(name)
	p.publishNames()
}

// publishNames gives the names of running containers only, as Docker does.
func (p *project) publishNames() {
	z := zone{}
	for name, c := range p.running {
		z[name] = []netip.Addr{c.ip}
	}
	zones.Store(p.t.Name(), z)
}

func (p *project) addresses() (urls []string) {
	for _, url := range p.urls.Range {
		urls = append(urls, url.(string))
	}
	return urls
}

func (p *project) awaitHealth() {
	p.t.Helper()
	for name, c := range p.running {
		c.awaitHealth(p.t, p.Services[name].Healthcheck.Test[1:])
	}
}

func TestTheComposeFilesLoseNothingWhenContainersAreMadeAnew(t *testing.T) {
	need(t, "docker-compose")
	for file, required := range map[string][]string{"one-node.yaml": {"USAGI_PASSWORD"}, "three-nodes.yaml": {"USAGI_PASSWORD", "USAGI_CLUSTER_SECRET"}} {
		t.Run(file, func(t *testing.T) {
			for _, variable := range required {
				refused(t, composeConfig(file, variable), variable)
			}
			p := &project{t: t, volumes: map[string]string{}, running: map[string]*container{}}
			must(t, json.Unmarshal([]byte(run(t, composeConfig(file, ""))), p))
			names := slices.Sorted(maps.Keys(p.Services))
			for _, name := range names {
				p.up(name)
			}
			p.awaitHealth()
			run(t, p.running[names[0]].command("rabbitmqctl", "await_online_nodes", strconv.Itoa(len(names))))
			tr := startTraffic(t, login("admin", composeVariables["USAGI_PASSWORD"]), p.addresses)
			for _, name := range names {
				if log := p.running[name].output(); strings.Contains(log, "a setting") {
					t.Errorf("%s has something to say of its settings", name)
				}
				p.down(name)
			}
			for _, name := range names {
				p.up(name)
			}
			p.awaitHealth()
			tr.goesOn("after down and up")
			tr.audit()
		})
	}
}
