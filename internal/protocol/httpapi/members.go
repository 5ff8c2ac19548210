package httpapi

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// describeNodes has each wanted member describe itself. One that does not has only its name and its state.
func (r *request) describeNodes(query string, wanted func(name string) bool) (views []view) {
	o := r.outline()
	for i, profile := range r.broker.DescribeNodes(r.Context(), o, query, wanted) {
		switch m, theirs := o.Nodes[i], decodeProfile(profile); {
		case !wanted(m.Name):
		case m.Name == r.node():
			views = append(views, r.describeNode())
		case theirs != nil:
			views = append(views, theirs)
		default:
			views = append(views, object{"name": m.Name, "type": "disc", "running": m.Running(), "being_drained": m.Standing != apitypes.Active})
		}
	}
	return views
}

func everyNode(string) bool { return true }

// profile is this node's part in another's describeNodes.
func (s *Server) profile(query string) ([]byte, error) {
	r := &request{Request: &http.Request{URL: &url.URL{RawQuery: query}}, server: s, broker: s.broker, catalog: s.broker.Catalog()}
	if err := r.readURL(); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	e := encoder{out: bufio.NewWriter(&text)}
	e.encode(r.describeNode())
	err := cmp.Or(e.err, e.out.Flush())
	return text.Bytes(), err
}

// decodeProfile gives nil for none. Its lists of ports are views, as this node's own are.
func decodeProfile(profile []byte) (node object) {
	_ = json.Unmarshal(profile, &node)
	for _, name := range []string{"listeners", "contexts"} {
		if items, isList := node[name].([]any); isList {
			var views []view
			for _, item := range items {
				members, _ := item.(map[string]any)
				views = append(views, object(members))
			}
			node[name] = views
		}
	}
	return node
}

// ports gives the listeners and the contexts of every node that answers.
func (r *request) ports() (listeners, contexts []view) {
	for _, node := range r.describeNodes("", everyNode) {
		theirs, _ := node.member("listeners").([]view)
		listeners = append(listeners, theirs...)
		theirs, _ = node.member("contexts").([]view)
		contexts = append(contexts, theirs...)
	}
	return listeners, contexts
}

// vhostStates is the same for every vhost, since each runs wherever a node does.
func (r *request) vhostStates() object {
	states := object{}
	for _, m := range r.outline().Nodes {
		states[m.Name] = "nodedown"
		if m.Running() {
			states[m.Name] = "running"
		}
	}
	return states
}
