package rabbitctl

import (
	"regexp"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

// loginCheck is the one expression that eval knows. Puppet's module finds out with it, in every run, whether a password has changed.
var loginCheck = regexp.MustCompile(`^rabbit_access_control:check_user_pass_login\(list_to_binary\((".*")\), *list_to_binary\((".*")\)\)\.$`)

// evaluate succeeds whether or not the password is right. Callers look for the word refused.
func evaluate(c *call) error {
	var login erlterm.Term
	if texts := loginCheck.FindStringSubmatch(c.args[0]); texts != nil {
		login, _ = erlterm.Parse("{" + texts[1] + "," + texts[2] + "}.") // what is malformed has no items
	}
	if len(login.Items) != 2 {
		return failBare(exitUsage, "usagi has no Erlang. It evaluates only the check of a password that Puppet makes: see '%s help eval'.", c.tool.name)
	}
	user := login.Items[0].Text
	switch right, err := c.isPassword(user, login.Items[1].Text); {
	case err != nil:
		return err
	case right:
		return c.printResult(`{ok,{user,<<"%s">>}}`, user)
	}
	return c.printResult(`{refused,<<"%s">>,"invalid credentials",[]}`, user)
}
