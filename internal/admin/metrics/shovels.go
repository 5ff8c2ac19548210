package metrics

import "github.com/usagi-mq/usagi/internal/format/apitypes"

// shovelFamilies have the shovels of this node, so that a sum over a cluster counts each once.
var shovelFamilies = []source{
	family[apitypes.ShovelStatus]{objects: (*scrape).shovels, keepLabels: true, metrics: []metric[apitypes.ShovelStatus]{
		{"usagi_shovel_up", "1 while the shovel is connected at both ends, and nothing holds it up.",
			func(s *apitypes.ShovelStatus) float64 {
				return oneIf(s.State == apitypes.ShovelRunning && s.Hindrance == "")
			}},
		{"usagi_shovel_forwarded_total", "Messages that the shovel's destination has confirmed.",
			func(s *apitypes.ShovelStatus) float64 { return float64(s.Forwarded) }},
		{"usagi_shovel_pending", "Messages that the shovel has taken, and its destination has not yet confirmed.",
			func(s *apitypes.ShovelStatus) float64 { return float64(s.Pending) }},
	}},
}

func (s *scrape) shovels() (list []object[apitypes.ShovelStatus]) {
	for _, shovel := range s.broker.OwnShovels() {
		list = append(list, labelled(shovel, "shovel", shovel.Name, "vhost", shovel.Vhost))
	}
	return list
}
