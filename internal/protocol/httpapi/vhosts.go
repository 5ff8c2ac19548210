package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type vhost struct {
	catalog.Vhost
	meter
	unavailable int // queues that no node serves, which its statistics leave out
}

func (v *vhost) describe(info *apitypes.VhostInfo, want wanted) any {
	about := definitions.VhostMetadata(v.Vhost)
	info.VhostDefinition = apitypes.VhostDefinition{
		Name: v.Name, Description: about.Description, Tags: about.Tags, QueueType: about.QueueType, Protected: about.Protected, Metadata: about,
		ContentsWithheld: !v.request.mayEnter(v.Name),
	}
	if want.has(&info.ClusterState) {
		info.ClusterState = v.request.vhostStates()
	}
	if v.request.noStats {
		return &info.VhostDefinition
	}
	info.UnavailableQueues = v.unavailable
	v.fillLengths(&info.Lengths, want)
	v.fillByteStats(&info.ByteStats, want)
	fillMessageStats(&v.meter, &info.Stats, want, (*meter).fillClientStats)
	return info
}

func (r *request) describeVhosts(found ...catalog.Vhost) items {
	var vhosts []*vhost
	unavailable := map[string]int{}
	readings := readVhosts(r.broker, new(r.server.traffic.Sum(r.broker, inspect.ByVhost)), func(q *catalog.Queue, state *shard.QueueState) {
		if state.Away {
			unavailable[q.Vhost]++
		}
	})
	for _, v := range found {
		v.Metadata.QueueType = cmp.Or(v.Metadata.QueueType, r.catalog.DefaultQueueType())
		totals := meter{r, &r.server.totals, []any{v.Name}, *cmp.Or(readings[v.Name], new(reading))}
		vhosts = append(vhosts, &vhost{v, totals, unavailable[v.Name]})
	}
	return describeEach(vhosts, (*vhost).describe)
}

// vhosts returns the name of the one in the path, or else of all that the caller may enter.
func (r *request) vhosts() (names []string) {
	if r.hasWildcard("vhost") {
		return []string{r.vhost()}
	}
	for _, v := range r.catalog.Vhosts() {
		if r.mayEnter(v.Name) {
			names = append(names, v.Name)
		} else {
			r.noteWithheld(apitypes.OtherVhosts)
		}
	}
	return names
}

func listVhosts(r *request) (any, error) {
	return r.list(r.describeVhosts(slices.DeleteFunc(r.catalog.Vhosts(), func(v catalog.Vhost) bool { return !r.mayWatch(v.Name) })...))
}

func showVhost(r *request) (any, error) {
	v, found := r.catalog.Vhost(r.vhost())
	if !found {
		return nil, errNotFound
	}
	return r.showFirst(r.describeVhosts(v))
}

// putVhost replaces the description and the tags, and keeps what else the body leaves out. An internal
// user who adds a vhost may do anything in it.
func putVhost(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	var d catalog.Definitions
	_, existed := r.catalog.Vhost(name)
	if !existed && r.caller.IsInternal() {
		d.Grants = []catalog.Grant{{User: r.caller.Name, Vhost: name, Permissions: catalog.Permissions{Configure: ".*", Write: ".*", Read: ".*"}}}
	}
	d.Vhosts = []catalog.Vhost{body.Vhost(catalog.Vhost{Name: name, Metadata: new(catalog.VhostMetadata)})}
	if body.Flag("tracing", false) {
		body.Fail("tracing", "is not something that usagi has")
	}
	return afterPut(existed), r.define(body, d)
}

func deleteVhost(r *request) (any, error) {
	err := r.changer().DeleteVhost(r.vhost())
	if refusal.Is(err, refusal.Precondition) {
		err = &failure{http.StatusPreconditionFailed, "precondition_failed",
			"Refusing to delete virtual host '" + r.vhost() + "' because it is protected from deletion"}
	}
	return noContent, err
}

// protectVhost protects it on a POST, and lifts that on a DELETE.
func protectVhost(r *request) (any, error) {
	v, found := r.catalog.Vhost(r.vhost())
	if !found {
		return nil, errNotFound
	}
	v.Metadata.Protected = r.Method == http.MethodPost
	return noContent, r.editor().Define(catalog.Definitions{Vhosts: []catalog.Vhost{v}})
}

// startVhost has nothing to do, since a vhost cannot stop.
func startVhost(*request) (any, error) { return noContent, nil }
