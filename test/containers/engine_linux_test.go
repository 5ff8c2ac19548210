package containers

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

const gateway = "10.0.0.1"

// image is what the Dockerfile gives.
var image struct {
	once             sync.Once
	layers           string
	env, volumes     []string
	cmd, healthCheck []string
	built            bool
}

func setUpEngine(t *testing.T) {
	image.once.Do(func() {
		must(t, syscall.Mount("proc", "/proc", "proc", 0, ""))
		must(t, syscall.Mount("tmpfs", os.Getenv(isolated), "tmpfs", 0, "mode=755"))
		run(t, exec.Command("sh", "-ec", "ip link set lo up; ip link add name br0 address 02:00:00:00:00:01 type bridge; ip addr add "+gateway+"/16 dev br0; ip link set br0 up"))
		serveDNS(t)
		buildImage(t)
		image.built = true
	})
	if !image.built {
		t.Fatal("there is no image")
	}
}

// newDir returns a directory that ends with the tests.
func newDir(elements ...string) string {
	dir := filepath.Join(os.Getenv(isolated), rand.Text(), filepath.Join(elements...))
	_ = os.MkdirAll(dir, 0o755) // or else its first use fails
	return dir
}

func overlay(layers string) (root, changes string, _ error) {
	root, changes = newDir(), newDir()
	return root, changes, syscall.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", layers, changes, newDir()))
}

// buildImage follows the Dockerfile's last stage, but for apt.
func buildImage(t *testing.T) {
	root, changes, err := overlay(*base)
	must(t, err)
	inImage := func(script string) {
		cmd := exec.Command("chroot", root, "sh", "-ec", script)
		cmd.Env = image.env
		run(t, cmd)
	}
	image.env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	inImage(`rm -rf /usr/local/bin/* /usr/bin/rabbitmq* /usr/bin/usagi /usr/share/usagi /opt/rabbitmq /etc/resolv.conf /etc/hosts /etc/shadow /etc/gshadow
		for name in usagi rabbitmq; do rm -rf /etc/$name /var/lib/$name /var/log/$name; done
		mkdir /usr/share/usagi
		echo root:x:0:0::/root:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group
		echo 'hosts: files dns' >/etc/nsswitch.conf; echo 127.0.0.1 localhost >/etc/hosts
		printf 'nameserver ` + gateway + `\nsearch cluster.local\noptions ndots:5\n' >/etc/resolv.conf`)

	dockerfile, err := os.ReadFile(repository + "/Dockerfile")
	must(t, err)
	for line := range strings.Lines(string(dockerfile[strings.LastIndex(string(dockerfile), "\nFROM "):])) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch words := strings.Fields(rest); instruction {
		case "COPY":
			from := filepath.Join(repository, words[0])
			if words[0] == "--from=build" {
				from = os.Args[0]
			}
			run(t, exec.Command("cp", "-r", from, root+words[len(words)-1]))
		case "RUN":
			if words[0] != "apt-get" {
				inImage(rest)
			}
		case "ENV":
			image.env = append(image.env, words...)
		case "VOLUME":
			image.volumes = append(image.volumes, words...)
		case "CMD":
			must(t, json.Unmarshal([]byte(rest), &image.cmd))
		case "HEALTHCHECK":
			_, check, _ := strings.Cut(rest, "CMD ")
			must(t, json.Unmarshal([]byte(check), &image.healthCheck))
		case "", "#", "FROM", "EXPOSE":
		default:
			t.Fatalf("the tests do not know the instruction %s", instruction)
		}
	}
	must(t, syscall.Unmount(root, 0))
	image.layers = changes + ":" + *base
}

// newVolume returns a directory with the owner and mode that a path has in the image, as Docker makes for a volume.
func newVolume(path, name string) (string, error) {
	dir := newDir("volumes", name, "_data")
	changes, _, _ := strings.Cut(image.layers, ":")
	var info syscall.Stat_t
	if err := syscall.Stat(changes+path, &info); err != nil {
		return "", err
	}
	return dir, errors.Join(os.Chown(dir, int(info.Uid), int(info.Gid)), syscall.Chmod(dir, info.Mode&0o7777))
}

// A sandbox has the address and the host name of some containers. No address is used twice.
type sandbox struct {
	ip     netip.Addr
	holder *exec.Cmd
}

var sandboxes atomic.Int32

func newSandbox(hostname string) (*sandbox, error) {
	number := 1 + sandboxes.Add(1)
	s := &sandbox{netip.AddrFrom4([4]byte{10, 0, byte(number >> 8), byte(number)}), exec.Command("sleep", "infinity")}
	s.holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS}
	if err := s.holder.Start(); err != nil {
		return nil, err
	}
	out, err := exec.Command("sh", "-ec", fmt.Sprintf(`ip link add name veth%d master br0 up type veth peer name eth0 netns %d
		nsenter -t %[2]d -n -u sh -ec 'hostname %s; ip link set lo up; ip addr add %s/16 dev eth0; ip link set eth0 up'`,
		number, s.holder.Process.Pid, hostname, s.ip)).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	return s, nil
}

func (s *sandbox) close() {
	_ = s.holder.Process.Kill()
	_ = s.holder.Wait()
}

type mount struct {
	from, to string
	readOnly bool
}

// A container of the image.
type container struct {
	*sandbox
	user     string // UID:GID, with no capability; or else root, with all
	readOnly bool
	env      []string
	mounts   []mount
	log      string // a file

	root    string
	process *exec.Cmd
	exited  chan struct{}
}

// start runs a command, or else the image's, in a new root.
func (c *container) start(command ...string) (err error) {
	c.root, _, err = overlay(image.layers)
	if err != nil {
		return err
	}
	mounts := append(slices.Clone(c.mounts), mount{from: "/proc", to: "/proc"}, mount{from: "/dev", to: "/dev"})
	for _, path := range image.volumes {
		if !slices.ContainsFunc(mounts, func(m mount) bool { return m.to == path }) {
			anonymous, failed := newVolume(path, fmt.Sprintf("%x", sha256.Sum256([]byte(c.root))))
			mounts, err = append(mounts, mount{from: anonymous, to: path}), errors.Join(err, failed)
		}
	}
	for _, m := range mounts {
		err = errors.Join(err, os.MkdirAll(c.root+m.to, 0o755), syscall.Mount(m.from, c.root+m.to, "", syscall.MS_BIND, ""))
		if m.readOnly {
			err = errors.Join(err, makeReadOnly(c.root+m.to))
		}
	}
	if c.readOnly {
		err = errors.Join(err, makeReadOnly(c.root))
	}
	c.log = cmp.Or(c.log, newDir()+"/log")
	log, failed := os.OpenFile(c.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil || failed != nil {
		return errors.Join(err, failed)
	}
	defer log.Close()
	if len(command) == 0 {
		command = image.cmd
	}
	process, exited := c.command(command...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	c.process, c.exited = process, exited
	go func() {
		_ = process.Wait() // ProcessState has the outcome
		close(exited)
	}()
	return nil
}

func makeReadOnly(path string) error {
	return syscall.Mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
}

// command is one to run in the container.
func (c *container) command(words ...string) *exec.Cmd {
	args := []string{"-t", fmt.Sprint(c.holder.Process.Pid), "-n", "-u", "chroot", c.root}
	if uid, gid, ok := strings.Cut(c.user, ":"); ok {
		args = append(args, "setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs", "--bounding-set", "-all")
	}
	cmd := exec.Command("nsenter", append(args, words...)...)
	cmd.Env = slices.Concat(image.env, c.env)
	return cmd
}

func (c *container) passes(check ...string) bool { return c.command(check...).Run() == nil }

func (c *container) signal(signal syscall.Signal) {
	_ = c.process.Process.Signal(signal) // it may have ended
	<-c.exited
}

func (c *container) output() string {
	text, _ := os.ReadFile(c.log)
	return string(text)
}

// up starts the container in a sandbox of its own, for the length of a test.
func (c *container) up(t *testing.T, hostname string, command ...string) *container {
	t.Helper()
	s, err := newSandbox(hostname)
	must(t, err)
	c.sandbox = s
	must(t, c.start(command...))
	t.Cleanup(func() {
		c.signal(syscall.SIGKILL)
		s.close()
		if t.Failed() {
			t.Logf("the log of %s:\n%s", hostname, c.output())
		}
	})
	return c
}

func (c *container) awaitHealth(t *testing.T, check []string) {
	t.Helper()
	await(t, "the container is healthy", func() bool {
		select {
		case <-c.exited:
			t.Fatal("the container has ended:", c.process.ProcessState)
		default:
		}
		return c.passes(check...)
	})
}

// down stops the container as an engine would.
func (c *container) down(t *testing.T) {
	t.Helper()
	c.signal(syscall.SIGTERM)
	if !c.process.ProcessState.Success() {
		t.Error("SIGTERM gave", c.process.ProcessState)
	}
	c.close()
}
