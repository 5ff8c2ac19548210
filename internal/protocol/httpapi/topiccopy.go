package httpapi

import (
	"cmp"
	"encoding/json"

	"github.com/usagi-mq/usagi/internal/bridge/loader"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

// topicCopyRoutes are what `usagi migrate --from-kafka` needs, beside those for topics.
var topicCopyRoutes = []route{
	{"GET", "/api/usagi/kafka-copy", administrator, describeCopyTarget},
	{"GET", "/api/usagi/kafka-copy/{vhost}", administrator, describeCopyTarget},
	{"POST", "/api/usagi/kafka-copy/{vhost}/records", administrator, loadSections},
	{"POST", "/api/usagi/kafka-copy/{vhost}/positions", administrator, loadPositions},
}

// maxPositionsBody has room for the most positions, each with the longest name and metadata.
const maxPositionsBody = apitypes.MaxPositions << 13

func describeCopyTarget(r *request) (any, error) {
	vhost := cmp.Or(r.vhost(), r.server.options.KafkaVhost, "/")
	return apitypes.CopyTarget{Vhost: vhost, HiddenFromKafka: r.hiddenFromKafka(vhost)}, nil
}

func loadSections(r *request) (any, error) {
	return r.oneLoadAtATime(func() (any, error) {
		body, err := r.readLoadBody()
		if err != nil {
			return nil, err
		}
		sections, err := kafkabatch.ParseLoad(body)
		if err != nil {
			return nil, badRequest("the body is no load of records: %v", err)
		}
		return loader.LoadSections(r.Context(), r.broker, r.vhost(), sections)
	})
}

func loadPositions(r *request) (any, error) {
	text, err := r.read(maxPositionsBody)
	if err != nil {
		return nil, err
	}
	var positions apitypes.PositionsCopy
	if err := json.Unmarshal(text, &positions); err != nil {
		return nil, badRequest("the body is no list of groups' positions: %v", err)
	}
	if len(positions.Positions) > apitypes.MaxPositions {
		return nil, badRequest("there are more than %d positions", apitypes.MaxPositions)
	}
	return loader.LoadPositions(r.Context(), r.broker, r.vhost(), positions)
}
