package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/adrg/xdg"
)

// maxErrors is how many wrong settings are reported at once.
const maxErrors = 10

const noEffect = "has no effect in usagi"

// Machine is the environment and the directories in which a node's settings are looked for.
type Machine struct {
	Getenv func(string) string
	Dirs   []string // of settings; a later one overrides an earlier
	// Where the data of a packaged node is, and that of this user's.
	ServiceDataDir, OwnDataDir string
	// RabbitMQHome is where RabbitMQ's packages and images keep the Erlang cookie.
	RabbitMQHome string
	UID          int
	// ImageMounts, if it is set, lists the mounts of a container of usagi's image, and none elsewhere.
	ImageMounts func() ([]Mount, error)
}

// ThisMachine is the Machine of this process.
func ThisMachine() Machine {
	return Machine{
		Getenv: os.Getenv, Dirs: []string{"/etc/rabbitmq", "/etc/usagi"},
		ServiceDataDir: "/var/lib/usagi", OwnDataDir: filepath.Join(xdg.DataHome, "usagi"), RabbitMQHome: "/var/lib/rabbitmq", UID: os.Geteuid(),
		ImageMounts: imageMounts,
	}
}

// A draft is a Config that is being built, with the settings that can only be checked together.
type draft struct {
	Config
	env       environment
	entries   map[string]numbered // the last for each key
	count     int
	errs      []error
	termFiles []string        // the main files that hold Erlang terms
	plugins   map[string]bool // the built-in ones that are enabled

	sockets                map[string]*socketListeners
	sslOptions             tlsDraft // for all of those
	advertisements         advertisements
	http, metrics          httpListeners
	legacy                 legacyListener
	cluster                clusterDraft
	loopback               map[string]bool
	connectionsPerListener int
	mechanisms             []entry
	loginFrom, sanType     string
	watermark, diskFree    threshold
	log                    logDraft
}

type numbered struct {
	entry
	file   string
	number int
}

// A threshold has two keys, of which the absolute one wins.
type threshold struct{ absolute, relative *Amount }

func newDraft(m Machine) *draft {
	return &draft{
		Config:  Config{HTTP: HTTP{CORSMaxAge: 30 * time.Minute}},
		env:     environment{process: m.Getenv, file: map[string]entry{}, used: map[string]bool{}},
		entries: map[string]numbered{}, loopback: map[string]bool{"guest": true}, sockets: map[string]*socketListeners{},
		plugins: map[string]bool{}, advertisements: advertisements{},
	}
}

// Load reads the settings. Flags beat the environment, which beats the files, in which terms beat keys.
func Load(m Machine, flags Flags) (Config, error) {
	d := newDraft(m)
	l, err := m.layout(flags.Config)
	if err != nil {
		return Config{}, err
	}
	if err := d.readEnvironment(l); err != nil {
		return Config{}, err
	}
	if err := d.readFiles(l); err != nil {
		return Config{}, err
	}
	if err := d.readErlang(l, flags.Erlang); err != nil {
		return Config{}, err
	}
	d.applyEntries()
	d.applyVariables()
	d.checkBitnami(m)
	if err := d.readPlugins(l); err != nil {
		return Config{}, err
	}
	d.Name = cmp.Or(d.flag("name", flags.Name).value, d.Name)
	d.DataDir, err = d.dataDir(m, flags.DataDir)
	if err != nil {
		d.fail(err)
	}
	if len(d.errs) == 0 { // or else one mistake would show as several
		d.finish(m, flags)
	}
	d.noticeUnusedVariables()
	if more := len(d.errs) - maxErrors; more > 0 {
		d.errs = append(d.errs[:maxErrors], fmt.Errorf("and %d more", more))
	}
	return d.Config, errors.Join(d.errs...)
}

func (d *draft) fail(err error) { d.errs = append(d.errs, err) }

func (d *draft) notice(e entry, text string) {
	d.Notices = append(d.Notices, Notice{Where: e.where, Setting: e.name(), Text: text})
}

func (d *draft) applyEntries() {
	for _, line := range d.entriesInOrder() {
		e := line.entry
		var err error
		switch k := index.find(e.key); {
		case k == nil && len(d.errs) >= maxErrors:
			d.fail(e.errorf("there is no such key")) // it will only be counted, and a suggestion is costly
		case k == nil:
			d.fail(e.errorf("there is no such key; %s", index.suggest(e.key)))
		case k.set == nil:
			d.notice(e, noEffect+k.instead)
		case k.secret && e.ambiguity != nil:
			d.fail(e.errorf("%w", e.ambiguity))
		default:
			e.value, err = d.substitute(e, new(maxSubstitutions))
			if err != nil {
				d.fail(e.errorf("%w", err))
			} else {
				d.set(k, e)
			}
		}
	}
}

func (d *draft) set(k *key, e entry) {
	if err := k.set(d, e); err != nil {
		d.fail(e.errorf("%w", err))
	}
}

func (d *draft) finish(m Machine, flags Flags) {
	d.listen(flags)
	d.finishAudit()
	d.finishKafka(flags)
	d.finishCluster(m, flags.Cluster)
	d.finishStandby(m, flags)
	d.finishLog()
	d.finishPIDFile(m)
	d.finishVhostDefaults()
	d.finishConnectionLimit()
	d.MemoryWatermark = d.choose(d.watermark, "vm_memory_high_watermark")
	d.DiskFreeLimit = d.choose(d.diskFree, "disk_free_limit")

	d.LoopbackUsers = []string{}
	for _, user := range slices.Sorted(maps.Keys(d.loopback)) {
		if d.loopback[user] {
			d.LoopbackUsers = append(d.LoopbackUsers, user)
		}
	}
	d.finishMechanisms()
	if strings.HasPrefix(d.loginFrom, "subject_alt") {
		d.CertificateUser.From = cmp.Or(d.sanType, DNSName)
	} else if d.loginFrom == CommonName {
		d.CertificateUser.From = CommonName
	}
	if e := cmp.Or(d.env.find("DEFAULT_USER"), d.entries["default_user"].entry); e.value != "" && d.Definitions != "" && !d.KeepSeed {
		d.notice(e, "has no effect, since a node that loads definitions takes its users from them")
	}
}

func (d *draft) choose(t threshold, name string) *Amount {
	if t.absolute != nil && t.relative != nil {
		d.notice(d.entries[name+".relative"].entry, "has no effect, since the absolute one wins")
	}
	return cmp.Or(t.absolute, t.relative)
}

func (d *draft) finishMechanisms() {
	slices.SortFunc(d.mechanisms, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	for _, e := range d.mechanisms {
		switch {
		case e.value == "ANONYMOUS" || e.value == "RABBIT-CR-DEMO":
			d.notice(e, "names a mechanism that usagi does not offer")
		case !slices.Contains(d.Mechanisms, e.value):
			d.Mechanisms = append(d.Mechanisms, e.value)
		}
		if e.value == "EXTERNAL" && (!d.sslOptions.VerifyPeer || len(d.listenersOf(AMQP.Listed).secure)+len(d.listenersOf(Kafka.Listed).secure) == 0) {
			d.notice(e, "is offered to nobody without listeners.ssl and ssl_options.verify = verify_peer")
		}
	}
	if len(d.mechanisms) > 0 && len(d.Mechanisms) == 0 {
		d.fail(d.mechanisms[0].errorf("usagi offers none of the mechanisms that are listed: add PLAIN, AMQPLAIN or EXTERNAL"))
	}
}

func (d *draft) entriesInOrder() []numbered {
	return slices.SortedFunc(maps.Values(d.entries), func(a, b numbered) int { return a.number - b.number })
}
