package rabbitctl

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func exportDefinitions(c *call) error {
	file := c.args[0]
	if file != "-" {
		if _, err := os.Stat(filepath.Dir(file)); errors.Is(err, fs.ErrNotExist) {
			return badArgument("Directory %s does not exist", filepath.Dir(file))
		}
		c.inform(`Exporting definitions in JSON to a file at "%s" ...`, file)
	}
	var text json.RawMessage
	if err := c.get(&text, "definitions"); err != nil {
		return err
	}
	if file == "-" {
		return c.printJSON(text)
	}
	// It holds the hashes of passwords, so a new file is for its owner alone.
	if err := os.WriteFile(file, append(text, '\n'), 0o600); err != nil {
		return fail(exitData, "Could not write the definitions: %v", err)
	}
	return nil
}

func importDefinitions(c *call) error {
	text, err := c.readDefinitions()
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return fail(exitData, "The input is empty")
	}
	// The import itself says what is wrong with a file.
	var remarks []apitypes.Remark
	_ = c.do(nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "definitions", "policies"), Body: text}, &remarks)
	err = c.post(text, "definitions")
	if refused, ok := errors.AsType[*nodeclient.Refusal](err); ok && refused.Status != http.StatusUnauthorized {
		return fail(exitData, "Nothing was imported: %v", err)
	}
	if err != nil || c.isDryRun() {
		return err
	}
	c.inform("Successfully imported the definitions.")
	printRemarks(remarks, c.inform)
	return nil
}

func (c *call) readDefinitions() ([]byte, error) {
	doing := "Importing"
	if c.isDryRun() {
		doing = "Previewing"
	}
	if len(c.args) == 0 || c.args[0] == "-" {
		c.inform("%s definitions in JSON from standard input ...", doing)
		return io.ReadAll(c.in)
	}
	text, err := os.ReadFile(c.args[0])
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, badArgument("File %s does not exist", c.args[0])
	case err != nil:
		return nil, badArgument("%v", err)
	}
	c.inform(`%s definitions in JSON from a file at "%s" ...`, doing, c.args[0])
	return text, nil
}
