package console

import (
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
)

// maxListed is how many of a hop's matches are written out.
const maxListed = 20

type explainPage struct {
	Vhost, Kept            string
	Exchange, Key, Headers *input
	Refusal                string

	Answer  *answer.Explanation
	Hops    []hop
	Misses  []miss
	Map     *drawing
	Publish string
}

type hop struct {
	answer.Hop
	More  int    // matches that were left out
	Topic string // its address, if the exchange is a topic's
}

// A miss has both keys, each cut at the word where they part.
type miss struct {
	answer.NearMiss
	Sent, Bound cutKey
}

// A cutKey has Ended if the word is one past its last.
type cutKey struct {
	Before, Word, After string
	Cut, Ended          bool
}

func cutAt(key string, word int) cutKey {
	parts := strings.Split(key, ".")
	if word < 1 || word > len(parts) || key == "" {
		return cutKey{Before: key, Ended: word > 0}
	}
	return cutKey{
		Before: strings.Join(parts[:word-1], ".") + when(word > 1, "."), Word: parts[word-1],
		After: when(word < len(parts), ".") + strings.Join(parts[word:], "."), Cut: true,
	}
}

func showExplanation(v *visit) *view {
	body := &explainPage{Vhost: v.vhost(), Kept: v.kept("vhost", v.vhost())}
	body.Exchange, body.Key, body.Headers = v.routeInputs("")
	body.Exchange.take(body.Exchange.Value)
	shown := &view{
		template: "explain", vhost: v.vhost(), Kind: "In the vhost " + v.vhost(), Title: "Explain", Body: body,
		Lead: "Where would a message go, and if nowhere, why not? Nothing is published.",
	}
	if body.Exchange.Value == "" {
		return shown
	}
	headers, err := body.Headers.arguments()
	if err == nil {
		err = v.call(http.MethodPost, at("usagi/explain", v.vhost(), body.Exchange.Value),
			object{"routing_key": body.Key.Value, "properties": object{"headers": headers}}, &body.Answer)
	}
	if err != nil {
		body.Refusal, shown.status = err.Error(), statusOf(err)
		return shown
	}
	for _, h := range body.Answer.Hops {
		more := max(len(h.Matches)-maxListed, 0)
		h.Matches = h.Matches[:len(h.Matches)-more]
		body.Hops = append(body.Hops, hop{h, more, when(h.Type == partitionedType, addressOf("topic", v.vhost(), h.Exchange))})
	}
	for _, near := range body.Answer.Nearest {
		body.Misses = append(body.Misses, miss{near, cutAt(body.Answer.Key, near.Word), cutAt(near.Key, near.BindingWord)})
	}
	body.Map, body.Publish = v.mapRoute(body.Hops, body.Answer), join("publish", v.query)
	return shown
}
