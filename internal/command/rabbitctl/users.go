package rabbitctl

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// password is the argument at that index or else a line of standard input, trimmed as RabbitMQ does.
func (c *call) password(index int) (password string, err error) {
	if index < len(c.args) {
		password = c.args[index]
	} else {
		password, err = c.promptForPassword()
		if err != nil {
			return "", err
		}
		password = strings.TrimSpace(password)
		if password == "" {
			return "", fail(exitData, "Password is not provided via argument or stdin")
		}
	}
	if !utf8.ValidString(password) { // JSON would change it
		return "", fail(exitData, "The password is not in UTF-8")
	}
	return password, nil
}

func (c *call) promptForPassword() (string, error) {
	c.inform("Password: ")
	if file, ok := c.in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		if c.quiet() {
			fmt.Fprintln(c.errs, "Password: ")
		}
		typed, err := term.ReadPassword(int(file.Fd()))
		return string(typed), err
	}
	lines := bufio.NewScanner(textfile.NewReader(c.in))
	lines.Scan()
	return lines.Text(), lines.Err()
}

// credential is the member of a user that sets a password. The empty hash accepts none.
func credential(password string) object {
	if password == "" {
		return object{"password_hash": ""}
	}
	return object{"password": password}
}

// hasUser reads the whole list, since /api/users/NAME is another route for some names.
func (c *call) hasUser(name string) (bool, error) {
	users, err := userList.fetch(c)
	return slices.ContainsFunc(users, func(user *apitypes.UserInfo) bool { return user.Name == name }), err
}

// changeUser changes the user that the first argument names.
func (c *call) changeUser(changes object, missing error) error {
	return ifNotFound(c.change(http.MethodPatch, changes, "usagi", "users", c.args[0]), missing)
}

func noUser(name string) error { return fail(exitNoUser, `User "%s" does not exist`, name) }

func addUser(c *call) error {
	name := c.args[0]
	if name == "" {
		return badArgument("user cannot be an empty string")
	}
	password, err := c.password(1)
	if err != nil {
		return err
	}
	body := credential(password)
	if c.on(hashedOption) {
		if _, err := base64.StdEncoding.DecodeString(password); err != nil {
			return badArgument("Could not Base64 decode provided password hash value")
		}
		body = object{"password_hash": password}
	}
	err = c.post(body, "usagi", "users", name)
	switch exists := nodeclient.IsConflict(err); {
	case exists && c.wantsJSON():
		return fail(exitSoftware, "User %s already exists", name)
	case exists:
		return fail(exitSoftware, `User "%s" already exists`, name)
	case err != nil:
		return err
	}
	const done = "Done. Don't forget to grant the user permissions to some virtual hosts! See 'rabbitmqctl help set_permissions' to learn more."
	if c.wantsJSON() {
		return c.printJSON(object{"message": done, "node": c.nodeName(), "status": "ok"})
	}
	c.inform(done)
	return nil
}

func deleteUser(c *call) error { return ifNotFound(c.delete("users", c.args[0]), nil) }

func changePassword(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	return c.changeUser(credential(password), noUser(c.args[0]))
}

func clearPassword(c *call) error { return c.changeUser(credential(""), noUserTerm(c.args[0])) }

func setUserTags(c *call) error { return c.changeUser(object{"tags": c.args[1:]}, noUser(c.args[0])) }

func authenticateUser(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	switch right, err := c.isPassword(c.args[0], password); {
	case err != nil:
		return err
	case !right:
		return fail(exitData, "Error: failed to authenticate user \"%s\"\nuser '%[1]s' - invalid credentials", c.args[0])
	}
	return c.printResult("Success")
}

func (c *call) isPassword(user, password string) (bool, error) {
	var reply struct{ Authenticated bool }
	err := c.do(nodeclient.Request{
		Method: http.MethodPost, Path: nodeclient.Path("usagi", "authenticate"), Body: object{"username": user, "password": password},
	}, &reply)
	return reply.Authenticated, err
}

func hashPassword(c *call) error {
	password, err := c.password(0)
	if err != nil {
		return err
	}
	if password == "" {
		return badArgument("password cannot be an empty string")
	}
	return c.printResult("%s", catalog.PortableHash(password))
}
