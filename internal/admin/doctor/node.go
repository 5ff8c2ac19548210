package doctor

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (e *exam) alarms() {
	r, node := e.broker.Alarms().Resources(), e.broker.Options().Name
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
	if r.MemoryAlarm {
		e.report(apitypes.Critical, "", apitypes.Node, node, func() (string, string) {
			return fmt.Sprintf("Node '%s' uses %s of memory, above its watermark of %s, so all publishers are blocked.", node, size(r.Memory), size(r.MemoryWatermark)),
				"Look for consumers with very many unacked messages, or raise the watermark with 'usagi ctl set_vm_memory_high_watermark'."
		})
	}
	if r.DiskAlarm {
		e.report(apitypes.Critical, "", apitypes.Node, node, func() (string, string) {
			return fmt.Sprintf("Node '%s' has %s of free disk, and must keep %s, so all publishers are blocked.", node, size(r.DiskFree), size(r.DiskFreeLimit)),
				"Free some disk, drain or purge the longest queues, or lower the limit with 'usagi ctl set_disk_free_limit'."
		})
	}
	e.othersAlarms()
}

func (e *exam) maintenance() {
	for _, m := range inspect.NewOutline(e.broker).Nodes { // a lone node is among these too
		if m.Maintenance {
			e.reportNode(apitypes.Warning, m.Name, fmt.Sprintf("Node '%s' is under maintenance, and so serves no clients.", m.Name),
				"Restart it, or run 'usagi ctl revive' on it.")
		}
	}
}

func (e *exam) defaultPasswords() {
	if !e.Users {
		return
	}
	for _, user := range e.catalog.UsersWithPublicPassword() {
		severity, reach := apitypes.Critical, "and may log in from the network"
		if slices.Contains(e.broker.Options().LoopbackUsers, user) {
			severity, reach = apitypes.Notice, "so anyone on this machine, or behind a proxy on it, can log in"
		}
		e.report(severity, "", apitypes.User, user, func() (string, string) {
			e.offer(apitypes.Remedy{Action: apitypes.EditUser, Text: "Change the password", Name: user})
			return fmt.Sprintf("User '%s' has the default password, %s.", user, reach),
				"Give it another with 'usagi ctl change_password', or delete the user."
		})
	}
}
