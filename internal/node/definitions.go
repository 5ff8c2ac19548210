package node

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"os"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// fingerprintParameter holds a digest of the definitions that were last imported at a start.
const fingerprintParameter = "imported_definition_hash"

// bootDefinitions are those of one file or several, which are imported as one.
type bootDefinitions struct {
	catalog.Definitions
	path        string
	fingerprint catalog.Parameter
}

// readDefinitions returns nil if there is no path.
func readDefinitions(path string) (*bootDefinitions, error) {
	if path == "" {
		return nil, nil
	}
	files, err := config.FilesIn(path, ".json")
	if err != nil {
		return nil, fmt.Errorf("cannot read the definitions: %w", err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("cannot read the definitions: the directory %s has no *.json file", path)
	}
	all, digest := &bootDefinitions{path: path}, sha256.New()
	for _, name := range files {
		if err := all.read(name, digest); err != nil {
			return nil, fmt.Errorf("cannot read the definitions in %s: %w", name, err)
		}
	}
	all.DefinedBy(catalog.Owner, true)
	all.AtStart = true
	all.fingerprint = textParameter(fingerprintParameter, hex.EncodeToString(digest.Sum(nil)))
	return all, nil
}

func (all *bootDefinitions) read(name string, digest hash.Hash) error {
	saved, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	digest.Write(saved)
	d, err := definitions.Decode(saved, "")
	all.Vhosts, all.Users = append(all.Vhosts, d.Vhosts...), append(all.Users, d.Users...)
	all.VhostLimits, all.UserLimits = append(all.VhostLimits, d.VhostLimits...), append(all.UserLimits, d.UserLimits...)
	all.Grants, all.TopicGrants = append(all.Grants, d.Grants...), append(all.TopicGrants, d.TopicGrants...)
	all.Parameters, all.Policies = append(all.Parameters, d.Parameters...), append(all.Policies, d.Policies...)
	all.Exchanges, all.Queues = append(all.Exchanges, d.Exchanges...), append(all.Queues, d.Queues...)
	all.Bindings, all.Shovels = append(all.Bindings, d.Bindings...), append(all.Shovels, d.Shovels...)
	return err
}

// addOrigin adds the name of the file or setting to an error with which the catalog refused definitions at a start.
func (all *bootDefinitions) addOrigin(err error) error {
	switch _, refused := errors.AsType[*refusal.Error](err); {
	case !refused:
		return err
	case all == nil:
		return fmt.Errorf("the default user, vhost or permissions cannot be used: %w", err)
	}
	return fmt.Errorf("%s: %w", all.path, err)
}
