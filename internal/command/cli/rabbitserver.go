package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/config"
)

const rabbitServerName = "rabbitmq-server"

// rabbitServerCommand is serve under RabbitMQ's name. Beside serve's flags it takes -detached, and arguments for Erlang.
func rabbitServerCommand(args []string) *cobra.Command {
	cmd := &cobra.Command{
		Use: rabbitServerName + " [-detached] [ERLANG ARGUMENT...]", Args: cobra.NoArgs,
		Long: `Run the broker, as 'usagi serve' does, and write a pid file where RabbitMQ would.

With -detached it goes on in the background, and the command returns once it has started or failed.
Other arguments are read as those in RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS are.`,
	}
	readFlags := addServeFlags(cmd.Flags())
	cmd.InitDefaultHelpFlag()
	own, erlang := splitArguments(cmd.Flags(), args)
	cmd.SetArgs(own)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var parent *detachedParent
		if slices.Contains(erlang, backgroundFlag) {
			parent = findParent()
			defer func() { parent.tell(err) }()
		} else if slices.Contains(erlang, detachFlag) {
			return detach(cmd, args)
		}
		flags, err := readFlags()
		if err != nil {
			return err
		}
		flags.AsRabbitMQ = true
		flags.Erlang = slices.DeleteFunc(erlang, func(arg string) bool { return arg == detachFlag || arg == backgroundFlag })
		settings, err := config.Load(config.ThisMachine(), flags)
		if err != nil {
			return err
		}
		settings.PIDFile = cmp.Or(settings.PIDFile, settings.UsualPIDFile)
		if err := becomeService(config.ThisMachine(), &settings); err != nil {
			return fmt.Errorf("cannot run as the owner of %s: %w", settings.DataDir, err)
		}
		if parent == nil {
			return serve(cmd, settings, func() {})
		}
		if err := parent.keepLog(&settings); err != nil {
			return err
		}
		return serve(cmd, settings, func() { parent.tell(nil) })
	}
	return cmd
}

// splitArguments tells the flags that the command has, with their values, from what is meant for Erlang.
func splitArguments(flags *pflag.FlagSet, args []string) (own, erlang []string) {
	own = []string{} // given nil, cobra would read the process's arguments
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		name, isLong := strings.CutPrefix(name, "--")
		flag := flags.Lookup(name)
		switch {
		case args[i] != "-h" && (!isLong || flag == nil):
			erlang = append(erlang, args[i])
		case flag != nil && !hasValue && flag.NoOptDefVal == "" && i+1 < len(args):
			own = append(own, args[i], args[i+1])
			i++
		default:
			own = append(own, args[i])
		}
	}
	return own, erlang
}

// becomeService has root run the packaged node, as the service would: in its directory, as its user, and in the group
// rabbitmq. Otherwise root would start a second, empty node, or leave files that the service cannot open.
func becomeService(m config.Machine, settings *config.Config) error {
	info, absent := os.Stat(m.ServiceDataDir)
	if m.UID != 0 || absent != nil || settings.DataDir != m.OwnDataDir && settings.DataDir != m.ServiceDataDir {
		return nil //nolint:nilerr // without the directory there is no service
	}
	settings.DataDir = m.ServiceDataDir
	owner := info.Sys().(*syscall.Stat_t)
	var groups []int
	if group, err := user.LookupGroup("rabbitmq"); err == nil {
		id, _ := strconv.Atoi(group.Gid) // a number on every Unix
		groups = append(groups, id)
	}
	if owner.Uid == 0 {
		return nil
	}
	return errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(owner.Gid)), syscall.Setuid(int(owner.Uid)))
}
