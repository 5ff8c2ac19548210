package httpapi

import (
	"bytes"
	"net/http"

	"github.com/usagi-mq/usagi/internal/bridge/loader"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// loadRoutes are what `usagi migrate` needs.
var loadRoutes = []route{
	{"POST", "/api/usagi/definitions/check", administrator, checkDefinitions},
	{"GET", "/api/usagi/queues/{vhost}/{queue}/load", administrator, describeLoad},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/load", administrator, loadMessages},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/rehash", administrator, rehashMessages},
}

const (
	maxOrigin = 255
	// maxLoad leaves room for the largest message that any node takes, with its properties.
	maxLoad = message.LoadBytes + 129<<20
)

func checkDefinitions(r *request) (any, error) {
	text, err := r.read(max(maxDefinitions, r.server.options.MaxBody))
	if err != nil {
		return nil, err
	}
	objections, check := []apitypes.Objection{}, r.catalog.NewImportCheck()
	err = definitions.DecodeEach(text, func(list string, index int, d catalog.Definitions, fault error) {
		var o apitypes.Objection
		if fault != nil {
			o.Refusal = fault.Error()
		} else {
			r.setDefiner(&d)
			o = check.Try(d)
		}
		o.List, o.Index = list, index
		if o.Refusal != "" || o.UnknownKeys != nil || o.Inert != nil {
			objections = append(objections, o)
		}
	})
	return objections, err
}

func (r *request) loader() (*loader.Loader, error) {
	if len(r.query.Get("origin")) > maxOrigin {
		return nil, badRequest("origin may have at most %d bytes", maxOrigin)
	}
	return loader.New(r.broker, r.vhost(), r.PathValue("queue"), r.query.Get("origin"))
}

func describeLoad(r *request) (any, error) {
	loader, err := r.loader()
	if err != nil {
		return nil, err
	}
	return loader.Describe(r.Context())
}

func loadMessages(r *request) (any, error) {
	return r.oneLoadAtATime(func() (any, error) {
		loader, err := r.loader()
		if err != nil {
			return nil, err
		}
		messages, err := r.readLoad()
		if err != nil {
			return nil, err
		}
		return loader.Load(r.Context(), messages)
	})
}

// rehashMessages names, for each message of a load, the queues that get its key. It changes nothing.
func rehashMessages(r *request) (any, error) {
	return r.oneLoadAtATime(func() (any, error) {
		q := r.queue()
		if q == nil {
			return nil, errNotFound
		}
		messages, err := r.readLoad()
		if err != nil {
			return nil, err
		}
		names := make([][]string, len(messages))
		for i, homes := range r.catalog.Rehash(q, messages) {
			for _, home := range homes {
				names[i] = append(names[i], home.Name)
			}
		}
		return names, nil
	})
}

// oneLoadAtATime bounds memory however many loads arrive at once, and lets a stream recognise a repeated one.
func (r *request) oneLoadAtATime(do func() (any, error)) (any, error) {
	select {
	case r.server.loading <- struct{}{}:
		defer func() { <-r.server.loading }()
		return do()
	case <-r.Context().Done():
		return nil, &failure{http.StatusServiceUnavailable, "service_unavailable", "the node is stopping"}
	}
}

func (r *request) readLoadBody() ([]byte, error) {
	var room []byte
	if r.ContentLength > 0 && r.ContentLength <= maxLoad {
		room = make([]byte, 0, r.ContentLength+bytes.MinRead)
	}
	return r.readInto(bytes.NewBuffer(room), maxLoad)
}

func (r *request) readLoad() ([]message.Portable, error) {
	body, err := r.readLoadBody()
	if err != nil {
		return nil, err
	}
	messages, err := message.ParseLoad(body)
	if err != nil {
		return nil, badRequest("the body is no load of messages: %v", err)
	}
	return messages, nil
}
