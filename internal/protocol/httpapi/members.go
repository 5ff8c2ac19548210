package httpapi

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// askNodes has each chosen member describe itself, as it would for a request with that query. One that does not respond
// has only its identity. This node's place in the list is nil.
func (r *request) askNodes(query string, chosen func(name string) bool) (nodes []*apitypes.NodeInfo) {
	o := r.outline()
	for i, description := range inspect.DescribeNodes(r.Context(), r.broker, o, query, chosen) {
		switch m := o.Nodes[i]; {
		case !chosen(m.Name):
		case m.Name == r.nodeName():
			nodes = append(nodes, nil)
		default:
			remote := &apitypes.NodeInfo{NodeIdentity: apitypes.NodeIdentity{Name: m.Name, Type: nodeType, Running: m.Running(), Drained: m.BeingDrained()}}
			_ = json.Unmarshal(description, remote) // which changes nothing if there is none
			nodes = append(nodes, remote)
		}
	}
	return nodes
}

func (r *request) describeNodes(chosen func(name string) bool) items {
	return describeEach(r.askNodes(r.URL.RawQuery, chosen), func(remote, info *apitypes.NodeInfo, want wanted) any {
		switch {
		case remote == nil:
			return r.describeNode(info, want)
		case remote.HasStats():
			return remote
		}
		return &remote.NodeIdentity
	})
}

func everyNode(string) bool { return true }

// describeForPeer returns this node's description in JSON, for another node's askNodes.
func (s *Server) describeForPeer(query string) ([]byte, error) {
	r := &request{Request: &http.Request{URL: &url.URL{RawQuery: query}}, server: s, broker: s.broker, catalog: s.broker.Catalog()}
	if err := r.readURL(); err != nil {
		return nil, err
	}
	return json.Marshal(r.describeNode(new(apitypes.NodeInfo), nil))
}

// ports returns the listeners and the contexts of every node that responds.
func (r *request) ports() ([]apitypes.Listener, []apitypes.WebContext) {
	listeners, contexts := []apitypes.Listener{}, []apitypes.WebContext{}
	for _, node := range r.askNodes("", everyNode) {
		if node == nil {
			node = &apitypes.NodeInfo{Listeners: r.listeners(), Contexts: r.contexts()}
		}
		listeners, contexts = append(listeners, node.Listeners...), append(contexts, node.Contexts...)
	}
	return listeners, contexts
}

// vhostStates is the same for every vhost, since each runs wherever a node does.
func (r *request) vhostStates() map[string]string {
	states := map[string]string{}
	for _, m := range r.outline().Nodes {
		states[m.Name] = "nodedown"
		if m.Running() {
			states[m.Name] = "running"
		}
	}
	return states
}
