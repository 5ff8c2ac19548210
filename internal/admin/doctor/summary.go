package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// omissions says what the examination could not cover.
func (e *exam) omissions() []apitypes.Omission {
	all := append([]apitypes.Omission{}, e.Unexamined...)
	if len(e.away) > 0 {
		var names []string
		for _, q := range e.away {
			names = append(names, q.Name)
		}
		all = append(all, apitypes.Omission{What: "queues", Text: fmt.Sprintf("No node serves the %s just now.", apitypes.Named("queue", names))})
	}
	all = append(all, SilentNodes(e.silent, "clients and drops")...)
	if len(e.Vhosts) > 0 {
		all = append(all, inspect.Restarts(e.broker, e.now.Add(-recently))...)
	}
	if !e.Shovels && e.Kind == "" {
		all = append(all, apitypes.Omission{What: "shovels", Text: "Shovels need the tag monitoring or policymaker."})
	}
	if !e.Users && e.Kind == "" {
		all = append(all, apitypes.Omission{What: "users", Text: "Users' passwords need the tag administrator."})
	}
	return all
}

// SilentNodes says that some nodes did not respond, and what is therefore missing. It is nil for no names.
func SilentNodes(names []string, what string) []apitypes.Omission {
	if len(names) == 0 {
		return nil
	}
	whose := english.PluralWord(len(names), "its", "their")
	return []apitypes.Omission{{What: "nodes", Text: fmt.Sprintf("The %s did not answer, so %s %s are left out.", nodesNamed(names), whose, what)}}
}

// ClosedVhosts says that some vhosts were left out because the user has no permissions there. It is nil for no names.
func ClosedVhosts(names []string) []apitypes.Omission {
	if len(names) == 0 {
		return nil
	}
	return []apitypes.Omission{{What: "vhosts", Text: fmt.Sprintf("You have no permissions in the %s.", apitypes.Named("vhost", names))}}
}

func (e *exam) summarise(d *apitypes.Diagnosis) string {
	problems := 0
	for _, f := range d.Findings {
		if f.Severity != apitypes.Notice {
			problems += 1 + f.More
		}
	}
	var summary string
	switch {
	case problems > 0:
		summary = fmt.Sprintf("%s %s wrong.", humanize.Comma(int64(problems)), english.PluralWord(problems, "thing is", "things are"))
	case len(e.Vhosts) == 0:
		return "No vhost was examined, so nothing is known of any queue, exchange or client."
	case len(d.Discarded) > 0:
		summary = "No fault was found, but messages were discarded lately."
	case len(d.Unexamined) > 0:
		return "No fault was found, but not everything was examined."
	case e.Kind == apitypes.Exchange:
		return fmt.Sprintf("Nothing is wrong with %s.", exchangeNamed(e.Name))
	case e.Kind != "":
		return fmt.Sprintf("Nothing is wrong with the %s '%s'.", e.Kind, e.Name)
	case len(e.Vhosts) < len(e.catalog.Vhosts()):
		return fmt.Sprintf("Nothing is wrong in the %s.", apitypes.Named("vhost", e.Vhosts))
	default:
		return "Nothing is wrong."
	}
	if len(d.Unexamined) > 0 {
		summary += " Not everything was examined."
	}
	return summary
}

func messages(n int64) string {
	return english.Plural(int(n), "message", "")
}

func exchangeNamed(name string) string {
	if name == "" {
		return "the default exchange"
	}
	return fmt.Sprintf("the exchange '%s'", name)
}

// consumerNamed begins a sentence. The tag is empty for a client that uses basic.get.
func consumerNamed(s *inspect.ClusterConnection, channel int, tag string) string {
	holder := apitypes.Holder{User: s.User, Connection: s.Name, Client: s.ClientName(), Channel: channel, Consumer: tag}
	return "The " + holder.String()
}
