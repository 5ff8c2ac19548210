package cli

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
)

func TestEveryFlagOfServeHasAVariable(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("secret", []byte("a secret of some length"), 0o600))
	check(t, os.WriteFile("a.conf", []byte("heartbeat = 5"), 0o600))
	values := map[string]string{
		"data-dir": filepath.Join("some", "where"), "config": "a.conf", "name": "ada@here", "amqp": ":1", "http": ":2", "metrics": ":3",
		"kafka": ":4", "kafka-advertised": "here:5", "cluster": ":6", "cluster-advertised": "here:7", "cluster-secret-file": "secret",
		"join": "a,b", "cluster-size": "3", "kafka-anonymous-user": "app",
	}
	// load gives all the flags but one, which it gives as a variable with the value.
	load := func(variable, value string) (config.Config, error) {
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		read := addServeFlags(set)
		set.VisitAll(func(f *pflag.Flag) {
			if f.Name != variable {
				check(t, set.Set(f.Name, values[f.Name]))
			}
		})
		flags, err := read()
		check(t, err) // a new flag needs a value above
		environment := map[string]string{config.FlagVariable(variable): value}
		return config.Load(config.Machine{Getenv: func(name string) string { return environment[name] }}, flags)
	}
	want, err := load("", "")
	check(t, err)
	for flag, value := range values {
		if got, err := load(flag, value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v; want %+v", config.FlagVariable(flag), got, err, want)
		}
		if got, _ := load(flag, ""); reflect.DeepEqual(got, want) {
			t.Errorf("--%s %s changes nothing, and so proves nothing", flag, value)
		}
	}
}

func TestEveryFlagThatReachesANodeNamesItsVariable(t *testing.T) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(nodeclient.Target).AddFlags(set)
	set.VisitAll(func(f *pflag.Flag) {
		if variable := config.FlagVariable(f.Name); !strings.Contains(f.Usage, variable) {
			t.Errorf("the help of --%s lacks %s", f.Name, variable)
		}
	})
}
