package rabbitctl

import (
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var dryRunOption = &option{name: "dry-run", about: "show what it would change, and how many messages that would cost"}

func (c *call) isDryRun() bool { return c.verb.takes(dryRunOption) && c.on(dryRunOption) }

// change sends a request that changes something, or in a dry run prints what that would do.
func (c *call) change(method string, body any, path ...string) error {
	if !c.isDryRun() {
		return c.do(nodeclient.Request{Method: method, Path: nodeclient.Path(path...), Body: body}, nil)
	}
	var found apitypes.Preview
	err := c.do(nodeclient.Request{Method: method, Path: nodeclient.Path(append([]string{"usagi", "preview"}, path...)...), Body: body}, &found)
	switch {
	case err != nil:
		return err
	case c.wantsJSON():
		return c.printJSON(found)
	}
	c.printPreview(found)
	return nil
}

func (c *call) put(body any, path ...string) error  { return c.change(http.MethodPut, body, path...) }
func (c *call) post(body any, path ...string) error { return c.change(http.MethodPost, body, path...) }
func (c *call) delete(path ...string) error         { return c.change(http.MethodDelete, nil, path...) }

func (c *call) printPreview(found apitypes.Preview) {
	for _, change := range found.Changes {
		heading := []string{change.Action + " " + change.Kind + " '" + change.Name + "'"}
		if change.Vhost != "" {
			heading[0] += " in vhost '" + change.Vhost + "'"
		}
		if loss := change.Gist(); loss != "" {
			heading = append(heading, loss)
		}
		c.println("%s", strings.Join(heading, ": "))
		for _, field := range change.Fields {
			c.println("    %s", field)
		}
		for _, note := range change.Notes {
			c.println("    %s", note)
		}
	}
	printRemarks(found.Remarks, c.println)
	if len(found.Changes) == 0 {
		c.println("All is so already.")
	}
	c.println("%s It was a dry run, so nothing has changed.", found.Summary)
}

func printRemarks(remarks []apitypes.Remark, printLine func(string, ...any)) {
	for _, r := range remarks {
		printLine("%s:", r.Text)
		for _, subject := range r.Subjects {
			printLine("  %s", subject)
		}
	}
}
