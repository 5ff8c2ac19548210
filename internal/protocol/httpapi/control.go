package httpapi

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// controlRoutes are what `usagi ctl` needs and RabbitMQ's API lacks.
var controlRoutes = []route{
	{"GET", "/api/usagi/status", administrator, reportStatus},
	{"GET", "/api/usagi/status/started", anyone, checkStarted},
	{"PUT", "/api/usagi/maintenance", administrator, setMaintenance},
	{"DELETE", "/api/usagi/maintenance", administrator, setMaintenance},
	{"PUT", "/api/usagi/log-level", administrator, setLogLevel},
	{"PUT", "/api/usagi/memory-watermark", administrator, setThreshold("vm_memory_high_watermark", 1, (*alarms.Monitor).SetMemoryWatermark)},
	{"PUT", "/api/usagi/disk-free-limit", administrator, setThreshold("disk_free_limit", 1e6, (*alarms.Monitor).SetDiskFreeLimit)},
	{"POST", "/api/usagi/authenticate", administrator, tryPassword},
	{"POST", "/api/usagi/users/{name}", administrator, addUser},
	{"PATCH", "/api/usagi/users/{name}", administrator, patchUser},
	{"DELETE", "/api/usagi/queues/{vhost}/{queue}", administrator, deleteAndCount},
	{"GET", "/api/usagi/backup", administrator, sendBackup},
	{"POST", "/api/usagi/shutdown", administrator, shutDown},
	{"POST", "/api/usagi/reset", administrator, resetNode},
	{"POST", "/api/usagi/cluster/join", administrator, joinCluster},
}

// setThreshold takes {"absolute": BYTES}, or {"relative": MULTIPLE} of the node's memory. The
// setting lasts until the node stops.
func setThreshold(name string, mostRelative float64, set func(*alarms.Monitor, int64)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		body, err := r.body()
		if err != nil {
			return nil, err
		}
		amount := config.Amount{Bytes: body.Int("absolute")}
		switch {
		case body.Has("absolute") == body.Has("relative"):
			return nil, badRequest(`give either "absolute" or "relative"`)
		case amount.Bytes < 0:
			body.Fail("absolute", "must not be negative")
		case body.Has("relative"):
			amount.Relative, err = strconv.ParseFloat(string(body.Raw("relative")), 64)
			if err != nil || amount.Relative < 0 || amount.Relative > mostRelative {
				body.Fail("relative", "must be a number from 0 to %.0f", mostRelative)
			}
		}
		if err := body.Err(); err != nil {
			return nil, err
		}
		bytes := amount.Of(r.broker.Options().TotalMemory)
		r.recordOrder("node.configured", name, bytes)
		set(r.broker.Alarms(), bytes)
		return noContent, nil
	}
}

// setLogLevel takes {"level": NAME}, which holds until the node stops.
func setLogLevel(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("level")
	name := body.Text("level")
	if err := body.Err(); err != nil {
		return nil, err
	}
	level, known := config.LogLevel(name)
	switch set := r.server.options.SetLogLevel; {
	case !known:
		return nil, badRequest("level %.64s is not supported. Try one of debug, info, warning, error, critical, none", name)
	case set == nil:
		return nil, refusal.New(refusal.Unsupported, "this node's log belongs to the program that has embedded it")
	default:
		r.server.logger.Warn("setting the log level", "to", name, "user", r.caller.Name)
		r.recordOrder("node.configured", "log.level", name)
		set(level)
		return noContent, nil
	}
}

// tryPassword responds with 200 either way, since a 401 would mean that the caller's own login had failed.
func tryPassword(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("username", "password")
	user, password := body.Text("username"), body.Text("password")
	if err := body.Err(); err != nil {
		return nil, err
	}
	_, refused := r.broker.Auth().Verify(auth.Credentials{User: user, Password: password})
	return object{"authenticated": refused == nil}, nil
}

// addUser responds with 409 for a user who exists. RabbitMQ's PUT would replace their password and tags.
func addUser(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	user := body.User(r.PathValue("name"))
	user.Only = catalog.IfNew
	err = r.define(body, catalog.Definitions{Users: []catalog.User{user}})
	if errors.Is(err, catalog.ErrUserExists) {
		err = &failure{http.StatusConflict, "conflict", err.Error()}
	}
	return status(http.StatusCreated), err
}

// patchUser changes only what the body has. RabbitMQ's PUT would add a user who is missing, and clear a password that is left
// out.
func patchUser(r *request) (any, error) {
	name := r.PathValue("name")
	body, err := r.body()
	if err := cmp.Or(err, r.checkUnprotected(name)); err != nil {
		return nil, err
	}
	user := body.User(name)
	user.Only = catalog.IfKnown
	if !body.Has("password") && !body.Has("password_hash") {
		user.Credential = nil
	}
	return noContent, r.define(body, catalog.Definitions{Users: []catalog.User{user}, UserLimits: body.AppendLimits(nil, name)})
}

// deleteAndCount deletes a queue and, unlike RabbitMQ's route, says how many messages went with it.
func deleteAndCount(r *request) (any, error) {
	messages, err := r.changeQueue(r.changer().deleteQueue)
	return object{"messages": messages}, err
}

// shutDown begins to stop the node. With ?wait=true the reply ends only when it has.
func shutDown(r *request) (any, error) {
	stop := r.server.options.Shutdown
	if stop == nil {
		return nil, refusal.New(refusal.Unsupported, "this node cannot be stopped through the API")
	}
	r.server.logger.Info("asked to stop", "user", r.caller.Name)
	r.recordOrder("node.stopped")
	defer stop()
	if r.query.Get("wait") != "true" {
		return status(http.StatusAccepted), nil
	}
	return r.replyAfterClose()
}

// replyAfterClose sends a reply that has no length, and ends it when the data directory is free. So the socket outlives the server.
func (r *request) replyAfterClose() (any, error) {
	socket, _, err := http.NewResponseController(r.w).Hijack()
	if err != nil {
		return nil, err
	}
	_, _ = io.WriteString(socket, "HTTP/1.1 202 Accepted\r\nConnection: close\r\n\r\n") // the caller need not stay
	r.broker.AfterClose(func() { socket.Close() })
	return written{}, nil
}
