package doctor

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (e *exam) troubledShovels() {
	if !e.Shovels {
		return
	}
	for _, s := range e.broker.Shovels() {
		if !slices.Contains(e.Vhosts, s.Vhost) {
			continue
		}
		report := func(severity, problem, fix string) {
			e.report(severity, s.Vhost, apitypes.Shovel, s.Name, func() (string, string) {
				if e.Policymaker && severity == apitypes.Critical {
					e.offer(apitypes.Remedy{Action: apitypes.EditShovel, Text: "Edit the shovel", Name: s.Name})
				}
				return fmt.Sprintf("Shovel '%s' is %s, at %.1f messages a second. %s.", s.Name, s.State, s.Rate, problem), fix
			})
		}
		switch {
		case s.State == apitypes.ShovelTerminated:
			report(apitypes.Critical, "Its last error: "+s.Reason,
				"Fix that, or define the shovel again with 'usagi ctl set_parameter shovel'. It tries again by itself, unless its reconnect-delay is 0.")
		case s.Hindrance != "":
			report(apitypes.Warning, "It is held up by its "+s.Reason, "Make room at the destination. The shovel then goes on by itself, and loses nothing.")
		case e.within(recently, s.LastErrorAt):
			report(apitypes.Notice, "It has got over its last error: "+s.LastError, "If that recurs, look at the other broker and the network.")
		}
	}
}
