package doctor

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
)

func (e *exam) shovelsInScope() []answer.ShovelStatus {
	if !e.Shovels {
		return nil
	}
	return slices.DeleteFunc(e.broker.Shovels(), func(s answer.ShovelStatus) bool { return !slices.Contains(e.Vhosts, s.Vhost) })
}

func (e *exam) troubledShovels() {
	for _, s := range e.shovelsInScope() {
		report := func(severity, problem, fix string) {
			e.report(severity, s.Vhost, answer.Shovel, s.Name, func() (string, string) {
				if e.Policymaker && severity == answer.Critical {
					e.offer(answer.Remedy{Action: answer.EditShovel, Text: "Edit the shovel", Name: s.Name})
				}
				return fmt.Sprintf("Shovel '%s' is %s, at %.1f messages a second. %s.", s.Name, s.State, s.Rate, problem), fix
			})
		}
		switch {
		case s.State == answer.ShovelTerminated:
			report(answer.Critical, "Its last error: "+s.Reason,
				"Mend that, or define the shovel again with 'usagi ctl set_parameter shovel'. It tries again by itself, unless its reconnect-delay is 0.")
		case s.Hindrance != "":
			report(answer.Warning, "It is held up by its "+s.Reason, "Make room at the destination. The shovel then goes on by itself, and loses nothing.")
		case e.within(lately, s.LastErrorAt):
			report(answer.Notice, "It has got over its last error: "+s.LastError, "If that recurs, look at the other broker and the network.")
		}
	}
}
