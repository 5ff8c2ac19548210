package config

import (
	"os"
	"strings"
	"testing"
)

func TestWhichFilesAreRead(t *testing.T) {
	s := site{
		mainFile: "heartbeat = 1\ninclude more/*.conf", "rabbitmq/more/a.conf": "heartbeat = 2",
		"rabbitmq/conf.d/20.conf": "heartbeat = 4", "rabbitmq/conf.d/10.conf": "heartbeat = 3", "rabbitmq/conf.d/10.conf.bak": "?",
		"usagi/usagi.conf": "# nothing", "usagi/conf.d/a.conf": "heartbeat = 5", "other.conf": "heartbeat = 6",
	}
	const dropIns, usagi = " rabbitmq/conf.d/10.conf rabbitmq/conf.d/20.conf", " usagi/usagi.conf usagi/conf.d/a.conf"
	const rabbitmq = mainFile + " rabbitmq/more/a.conf" + dropIns
	expect := func(flag, files string, heartbeat int, notices ...string) {
		t.Helper()
		c := s.load(t, Flags{Config: flag})
		same(t, []any{strings.Join(c.Files, " "), *c.Heartbeat, noticed(c)}, []any{files, heartbeat, notices})
	}
	expect("", rabbitmq+usagi, 5)
	expect(mainFile, rabbitmq, 4)
	expect("rabbitmq", rabbitmq, 4)
	expect("other.conf", "other.conf", 6)
	s["$RABBITMQ_CONFIG_FILE"] = "other"
	expect("", "other.conf"+dropIns+usagi, 5, "rabbitmq.conf at "+mainFile)
	expect(mainFile, rabbitmq, 4)
	s["$USAGI_CONFIG"], s["$RABBITMQ_CONFIG_FILES"] = "other.conf", "rabbitmq/conf.d/1*.conf"
	expect("", "other.conf rabbitmq/conf.d/10.conf", 3)

	s = site{"a.conf": "heartbeat = 1", "a.config": "[{rabbit, [{heartbeat, 2}]}].", "rabbitmq/rabbitmq.config": "[{rabbit, [{heartbeat, 3}]}]."}
	expect("", "rabbitmq/rabbitmq.config", 3)
	expect("a.config", "a.config", 2)
	s["$RABBITMQ_CONFIG_FILE"] = "a"
	expect("", "a.conf a.config", 2, "rabbitmq.config at rabbitmq/rabbitmq.config", "heartbeat at a.conf:1")
	delete(s, "a.conf")
	expect("", "a.config", 2, "rabbitmq.config at rabbitmq/rabbitmq.config")

	site{"$RABBITMQ_CONFIG_FILE": "gone"}.refused(t, "gone.conf: no such file")
	site{"$USAGI_CONFIG": "gone"}.refused(t, "gone: no such file")
	site{mainFile: "include rabbitmq.conf"}.refused(t, "include itself")
}

func TestFlagsBeatVariablesWhichBeatFiles(t *testing.T) {
	c := site{
		mainFile: "default_user = file\ndefault_pass = file\ndefault_vhost = file",
		"rabbitmq/rabbitmq-env.conf": "#!/bin/sh\r\nPART=' b'\r\nexport RABBITMQ_DEFAULT_PASS=\"a$PART\"\\#'$c' # why\r\n" +
			"DEFAULT_USER=script\r\nNODENAME=script@h\r\nMNESIA_DIR=script",
		"$RABBITMQ_DEFAULT_USER": "variable", "$RABBITMQ_NODENAME": "variable@h",
	}.load(t, Flags{DataDir: "flag"})
	same(t, c.Seed, Seed{User: "variable", Password: "a b#$c", Vhost: "file"})
	same(t, []any{c.Name, c.DataDir, noticed(c)}, []any{"variable@h", "flag", []string(nil)})
	same(t, site{"$RABBITMQ_NODENAME": "variable@h"}.load(t, Flags{Name: "flag"}).Name, "flag")
}

func TestNoShellIsRun(t *testing.T) {
	for line, cause := range map[string]string{
		"NODENAME=$(touch ran)":    "runs no shell",
		"NODENAME=`touch ran`":     "runs no shell",
		"NODENAME=<(touch ran)":    "runs no shell",
		"A=1 >ran":                 "runs no shell",
		"if true; then A=1; fi":    "runs no shell",
		"DEFAULT_PASS = s3cret":    "no space around the =",
		"DEFAULT_PASS=pa$s3cret":   "single quotes",
		"DEFAULT_PASS=pa$$s3cret":  "single quotes",
		"DEFAULT_PASS=a s3cret(":   "single quotes",
		"DEFAULT_PASS='s3cret":     "close any quote",
		"DEFAULT_PASS=“s3cret”":    "typographic",
		"NODE_PORT=amqp":           "whole number",
		"NODE_IP_ADDRESS=10.0.0.x": "not an IP address",
	} {
		site{"usagi/rabbitmq-env.conf": "\n" + line}.refused(t, "usagi/rabbitmq-env.conf:2: ", cause)
		if exists("ran") {
			t.Errorf("%s was run", line)
		}
	}
	site{"usagi/rabbitmq-env.conf": "A=x\n" + strings.Repeat("A=$A$A\n", 99)}.refused(t, "longer than")
}

func TestTheDataDirectory(t *testing.T) {
	// The service's directory is the user's own only where UID is left as it is.
	const stranger, env = 54321, "rabbitmq/rabbitmq-env.conf"
	for _, c := range []struct {
		site          site
		uid           int
		serve, client string
	}{
		{site{}, 0, "own", "own"},
		{site{"service/lock": ""}, os.Geteuid(), "service", "service"},
		{site{"service/lock": ""}, stranger, "own", "service"},
		{site{"service/lock": "", "own/lock": ""}, stranger, "own", "own"},
		{site{"service/lock": "", env: "MNESIA_BASE=/base"}, 0, "/base/usagi", "/base/usagi"},
		{site{env: "MNESIA_BASE=/base", "$RABBITMQ_MNESIA_DIR": "/dir"}, 0, "/dir", "/dir"},
		{site{"$RABBITMQ_MNESIA_DIR": "/dir", "$USAGI_DATA_DIR": "/ours"}, 0, "/ours", "/ours"},
	} {
		m := c.site.machine(t)
		m.UID = c.uid
		settings, err := Load(m, Flags{})
		must(t, err)
		found, err := m.findDataDir()
		must(t, err)
		same(t, []string{settings.DataDir, found}, []string{c.serve, c.client})
	}
}

func TestRootFindsTheServiceUnlessOnlyItsOwnNodeRuns(t *testing.T) {
	for want, s := range map[string]site{
		"service": {"service/" + socketName: "", "own/" + socketName: ""},
		"own":     {"service/lock": "", "own/" + socketName: ""},
	} {
		m := s.machine(t)
		m.UID = 0
		if os.Geteuid() == 0 {
			must(t, os.Chown("service", 54321, 54321))
		}
		found, err := m.findDataDir()
		same(t, []any{found, err}, []any{want, nil})
	}
}

func TestRabbitMQsDataIsNotTakenForOurs(t *testing.T) {
	c := site{"lib/mnesia/rabbit@h/msg_stores/x": "", "$RABBITMQ_MNESIA_BASE": "lib/mnesia"}.load(t, Flags{})
	same(t, noticed(c), []string{"RABBITMQ_MNESIA_BASE at the environment"})
	must(t, CheckDataDir(c.DataDir))
	for _, dir := range []string{"lib", "lib/mnesia", "lib/mnesia/rabbit@h"} {
		if err := CheckDataDir(dir); err == nil || !strings.Contains(err.Error(), "holds RabbitMQ's data") {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestADirectorysOwnNameIsNoPattern(t *testing.T) {
	for _, dir := range []string{"shop [eu]", "shop [", `shop\eu`, "shop*"} {
		c := site{
			dir + "/main.conf": "include a.conf\ninclude more/*.conf", dir + "/a.conf": "", dir + "/more/b.conf": "", "shopping/more/c.conf": "",
		}.load(t, Flags{Config: dir + "/main.conf"})
		same(t, c.Files, []string{dir + "/main.conf", dir + "/a.conf", dir + "/more/b.conf"})
	}
}
