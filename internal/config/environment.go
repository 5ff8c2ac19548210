package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const prefix = "RABBITMQ_"

// environment is the process's variables and, behind them, those of rabbitmq-env.conf.
type environment struct {
	process func(string) string
	file    map[string]entry
	used    map[string]bool // the names that have been looked up, as in the file
}

// find looks for RABBITMQ_name. In the file the prefix may be left out.
func (v *environment) find(name string) entry {
	v.used[name], v.used[prefix+name] = true, true
	return cmp.Or(v.fromProcess(prefix+name), v.fromFile(prefix+name), v.fromFile(name))
}

func (v *environment) get(name string) string { return v.find(name).value }

// findWhole looks for a variable by its whole name.
func (v *environment) findWhole(name string) entry {
	v.used[name] = true
	return cmp.Or(v.fromProcess(name), v.fromFile(name))
}

func (v *environment) lookup(name string) string { return v.findWhole(name).value }

func (v *environment) fromProcess(name string) entry {
	if value := v.process(name); value != "" {
		return entry{where: "the environment", key: name, value: value}
	}
	return entry{}
}

func (v *environment) fromFile(name string) entry {
	if e := v.file[name]; e.value != "" {
		return e
	}
	return entry{}
}

func (d *draft) readEnvironment(l layout) error {
	paths := l.present(envFile)
	if path := d.env.get("CONF_ENV_FILE"); path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		text, err := d.read(path)
		if err != nil {
			return err
		}
		if err := d.env.assign(path, text); err != nil {
			return err
		}
	}
	return nil
}

// assign reads a shell script that only sets variables. Nothing is run.
func (v *environment) assign(path, text string) error {
	script, err := syntax.NewParser().Parse(strings.NewReader(text), path)
	if err != nil { // which may quote a password
		if parseErr, located := errors.AsType[syntax.ParseError](err); located {
			path = fmt.Sprintf("%s:%d", path, parseErr.Pos.Line())
		}
		return fmt.Errorf("%s: a shell could not read this: close any quote, put single quotes around a value with punctuation, and save it as UTF-8", path)
	}
	scope := &expand.Config{Env: expand.FuncEnviron(func(name string) string {
		v.used[name] = true
		if e, set := v.file[name]; set {
			return e.value
		}
		if name == "HOSTNAME" && v.process(name) == "" { // a shell would have set it
			return hostname()
		}
		return v.process(name)
	})}
	for _, statement := range script.Stmts {
		where := fmt.Sprintf("%s:%d", path, statement.Pos().Line())
		assignments, ok := assignmentsOf(statement)
		if !ok {
			return fmt.Errorf("%s: usagi runs no shell, so it reads only NAME=value, with no space around the = and quotes around a value that has one", where)
		}
		for _, a := range assignments {
			if a.Naked {
				continue
			}
			e := entry{where: where, key: a.Name.Value}
			scope.NoUnset = strings.HasSuffix(e.key, "_PASS") // or pa$sword would lose its end silently
			e.value, err = expand.Literal(scope, a.Value)
			switch {
			case err != nil:
				return e.errorf("usagi runs no shell, and cannot work this value out: write the result, in single quotes if it has a $")
			case len(e.value) > maxValueSize:
				return e.errorf("%w", errTooLong)
			case strings.IndexAny(e.value, typographicQuotes) == 0:
				return e.errorf("%w", errTypographic)
			}
			v.file[e.key] = e
		}
	}
	return nil
}

func hostname() string {
	host, _ := os.Hostname() // only a label
	return host
}

func assignmentsOf(statement *syntax.Stmt) (assignments []*syntax.Assign, ok bool) {
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		assignments, ok = command.Assigns, len(command.Args) == 0
	case *syntax.DeclClause:
		assignments, ok = command.Args, command.Variant.Value == "export"
	}
	plain := true
	syntax.Walk(statement, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Redirect, *syntax.ProcSubst:
			plain = false
		case *syntax.Assign:
			plain = plain && node.Name != nil && !node.Append && node.Array == nil && node.Index == nil
		}
		return plain
	})
	return assignments, ok && plain && !statement.Background
}

// The variables that stand for a key.
var variableKeys = [][2]string{
	{"DEFAULT_USER", "default_user"}, {"DEFAULT_PASS", "default_pass"}, {"DEFAULT_VHOST", "default_vhost"}, {"LOG_BASE", "log.dir"},
}

// retiredVariables were those of RabbitMQ's container image. To ignore one would leave a node open that was meant to be
// protected.
var retiredVariables = strings.Fields(`DEFAULT_USER_FILE DEFAULT_PASS_FILE
	SSL_CERTFILE SSL_KEYFILE SSL_CACERTFILE SSL_VERIFY SSL_FAIL_IF_NO_PEER_CERT
	MANAGEMENT_SSL_CERTFILE MANAGEMENT_SSL_KEYFILE MANAGEMENT_SSL_CACERTFILE MANAGEMENT_SSL_VERIFY MANAGEMENT_SSL_FAIL_IF_NO_PEER_CERT`)

// applyVariables lets the environment override what the files have set.
func (d *draft) applyVariables() {
	for _, pair := range variableKeys {
		if e := d.env.find(pair[0]); e.value != "" {
			d.set(index.find(pair[1]), e)
		}
	}
	if e := d.env.findWhole("USAGI_LOOPBACK_USERS"); e.value != "" {
		d.set(index.find("loopback_users"), e)
	}
	d.Name = d.env.get("NODENAME")
	if d.Name != "" && !strings.Contains(d.Name, "@") {
		short, _, _ := strings.Cut(hostname(), ".")
		d.Name += "@" + short
	}
	switch logs := d.env.get("LOGS"); logs {
	case "":
	case "-", "-stderr":
		d.log.file, d.log.console, d.Log.Stdout = entry{value: "false"}, new(true), logs == "-"
	default:
		d.log.file = d.env.find("LOGS")
	}
	d.overrideAMQPAddress(d.env.find("NODE_IP_ADDRESS"), d.env.find("NODE_PORT"))
	for _, name := range retiredVariables {
		if e := d.env.find(name); e.value != "" {
			d.fail(e.errorf("RabbitMQ has retired this variable: set its key in the file, where $(<FILE) reads a secret"))
		}
	}
}

func (d *draft) noticeUnusedVariables() {
	for _, name := range slices.Sorted(maps.Keys(d.env.file)) {
		if !d.env.used[name] {
			d.notice(d.env.file[name], noEffect)
		}
	}
}
