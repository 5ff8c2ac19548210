package rabbitadmin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"gopkg.in/ini.v1"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet(Name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	return flags
}

func newOptions(target *nodeclient.Target) *pflag.FlagSet {
	f := newFlagSet()
	f.StringP("host", "H", "localhost", "connect to `HOST`")
	f.Uint16P("port", "P", 15672, "connect to `PORT`")
	f.StringP("base-uri", "U", "", "take the host, the port and any login from `URI`")
	f.String("path-prefix", "", "put `PATH` before /api")
	f.StringP("username", "u", "guest", "log in as `USER`")
	f.StringP("password", "p", "guest", "log in with `PASSWORD`")
	f.BoolP("ssl", "s", false, "use https")
	f.String("ssl-ca-cert-file", "", "trust the authorities in `FILE`")
	f.String("ssl-cert-file", "", "present the certificate in `FILE`")
	f.String("ssl-key-file", "", "with the key in `FILE`")
	f.Bool("ssl-disable-hostname-verification", false, "accept a trusted certificate for any host")
	f.BoolP("ssl-insecure", "k", false, "accept any certificate")
	target.AddFlags(f)
	f.StringP("config", "c", "", "read options from `FILE` (default ~/.rabbitmqadmin.conf)")
	f.StringP("node", "N", "default", "use that file's `SECTION`")
	f.Uint32P("request-timeout", "t", 120, "give up after `SECONDS`")
	f.StringP("vhost", "V", "", "act in `VHOST` (default all of them for list, export and import)")
	f.String("declare-vhost", "/", "the `VHOST` of the other actions, without --vhost")
	f.BoolP("quiet", "q", false, "leave out what is only for information")
	f.StringP("format", "f", "table", "print as `FORMAT`: table, tsv, long, kvp, bash, raw_json or pretty_json")
	f.Bool("non-interactive", false, "print tables as tsv, with no header")
	f.String("table-style", "", "has no effect")
	f.StringSlice("columns", nil, "list these `COLUMNS`, as arguments do")
	f.StringP("sort", "S", "", "sort a list by `COLUMN`")
	f.BoolP("sort-reverse", "R", false, "sort in reverse")
	f.IntP("depth", "d", 1, "list all columns, down to `N` levels")
	f.Bool("idempotently", false, "succeed if what is to be deleted does not exist")
	f.Bool("bash-completion", false, "print a script for bash")
	f.Bool("version", false, "show the version of RabbitMQ that usagi stands in for")
	f.BoolP("help", "h", false, "show this")
	allowAbbreviations(f)
	return f
}

// otherNames are what the file of options, or version 2, calls an option.
var otherNames = map[string]string{
	"hostname": "host", "use-tls": "ssl", "tls": "ssl", "insecure": "ssl-insecure", "timeout": "request-timeout",
	"tls-ca-cert-file": "ssl-ca-cert-file", "ca-certificate-bundle-path": "ssl-ca-cert-file",
	"tls-cert-file": "ssl-cert-file", "tls-key-file": "ssl-key-file", "virtual-host": "vhost",
}

// variables are those of version 2, after RABBITMQADMIN_, by option.
var variables = map[string]string{
	"host": "TARGET_HOST", "port": "TARGET_PORT", "vhost": "TARGET_VHOST", "base-uri": "BASE_URI", "username": "USERNAME", "password": "PASSWORD",
	"config": "CONFIG_FILE_PATH", "node": "NODE_ALIAS", "non-interactive": "NON_INTERACTIVE_MODE",
}

// allowAbbreviations lets the start of a name do, as in --user and --pass, if only one flag starts so.
func allowAbbreviations(flags *pflag.FlagSet) {
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, given string) pflag.NormalizedName {
		fitting := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, given) })
		if otherNames[given] == "" && len(fitting) == 1 {
			return pflag.NormalizedName(fitting[0])
		}
		return pflag.NormalizedName(cmp.Or(otherNames[given], given))
	})
}

func (c *call) option(name string) string { return c.options.Lookup(name).Value.String() }

func (c *call) on(name string) bool { return c.option(name) == "true" }

// applySettings gives the options that the command line has left out from the environment, and then from the file.
func (c *call) applySettings() error {
	c.typed = map[string]bool{}
	c.options.VisitAll(func(option *pflag.Flag) { c.typed[option.Name] = option.Changed })
	for name, variable := range variables {
		if value := os.Getenv("RABBITMQADMIN_" + variable); value != "" && !c.options.Changed(name) && c.options.Set(name, value) != nil {
			return misuse("RABBITMQADMIN_%s has a wrong value", variable)
		}
	}
	home, _ := os.UserHomeDir() // without one there is no such file
	path := cmp.Or(c.option("config"), filepath.Join(home, ".rabbitmqadmin.conf"))
	text, err := textfile.Read(path)
	if !c.options.Changed("config") && (home == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		text, err = "", nil
	}
	if err != nil {
		return misuse("Could not read config file '%s': %v", path, err)
	}
	file, err := ini.LoadSources(ini.LoadOptions{IgnoreInlineComment: true, IgnoreContinuation: true, InsensitiveKeys: true}, []byte(text))
	if err != nil { // which may quote a password
		return misuse("Could not read config file '%s': it must have only [sections] and lines of name = value", path)
	}
	if section := c.option("node"); section != "default" && !file.HasSection(section) {
		return misuse("Could not read section '%s' in config file '%s'", section, path)
	}
	for _, key := range append(file.Section(c.option("node")).Keys(), file.Section(ini.DefaultSection).Keys()...) {
		name := strings.ReplaceAll(key.Name(), "_", "-")
		if option := c.options.Lookup(name); option != nil && !option.Changed && c.options.Set(name, key.Value()) != nil {
			return fmt.Errorf("%s: %s has a wrong value", path, key.Name())
		}
	}
	return nil
}
