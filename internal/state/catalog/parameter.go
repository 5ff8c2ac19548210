package catalog

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Parameter is a global name with a value in JSON, which only its readers interpret.
type Parameter struct {
	Name  string
	Value json.RawMessage
}

// ClusterIDParameter is the global parameter that tells one cluster from another. So it is neither exported nor imported.
const ClusterIDParameter = "internal_cluster_id"

func (p Parameter) check() error {
	if !json.Valid(p.Value) {
		return refusal.New(refusal.Precondition, "the value is not JSON")
	}
	return checkName("parameter", p.Name)
}

// IdentifyCluster sets the ClusterIDParameter, in RabbitMQ's form, unless this node or another has done so.
func (c *Catalog) IdentifyCluster() error {
	id := strconv.Quote("rabbitmq-cluster-id-" + randomName())
	return c.mutate(func(p *plan) error {
		if _, found := c.state.parameters[ClusterIDParameter]; !found {
			p.add(true, &putParameter{ClusterIDParameter, id})
		}
		return nil
	})
}

func randomName() string {
	random := make([]byte, 16)
	rand.Read(random)
	return base64.RawURLEncoding.EncodeToString(random)
}

// DeleteParameter deletes a global parameter.
func (e *Editor) DeleteParameter(name string) error {
	return e.edit(func(p *plan) error {
		if _, found := e.catalog.state.parameters[name]; !found {
			return refusal.New(refusal.NotFound, "no global parameter '%s'", name)
		}
		p.add(true, &deleteParameter{name})
		return nil
	})
}
