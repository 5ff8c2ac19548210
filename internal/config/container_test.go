package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheImageKeepsItsDataInTheVolumeThatIsMounted(t *testing.T) {
	const own, theirs, outside = "lib/usagi", "lib/rabbitmq/mnesia/usagi", "no named volume"
	for name, c := range map[string]struct {
		mounts     string // beside the anonymous volume that the image declares
		site       site
		want, says string
	}{
		"no volume":               {want: own, says: outside},
		"a volume elsewhere":      {mounts: "lib/rabbitmq/data", want: own, says: outside},
		"only a cookie":           {mounts: "lib/rabbitmq/.erlang.cookie", want: own, says: outside},
		"usagi's":                 {mounts: own, want: own},
		"RabbitMQ's":              {mounts: "lib/rabbitmq", want: theirs},
		"the Operator's":          {mounts: "lib/rabbitmq lib/rabbitmq/mnesia", want: theirs},
		"both":                    {mounts: "lib/rabbitmq " + own, want: own},
		"one node's":              {mounts: "lib/rabbitmq lib/rabbitmq/mnesia/r@h", site: site{"lib/rabbitmq/mnesia/r@h/x": ""}, want: "lib/rabbitmq/mnesia/r@h/usagi"},
		"with RabbitMQ's data":    {mounts: "lib/rabbitmq", site: site{"lib/rabbitmq/mnesia/r@h/schema.DAT": ""}, want: theirs, says: "beside RabbitMQ's data"},
		"RabbitMQ's variable":     {mounts: "data", site: site{"$RABBITMQ_MNESIA_BASE": "data"}, want: "data/usagi"},
		"a variable that misses":  {mounts: own, site: site{"$USAGI_DATA_DIR": "data"}, want: "data", says: outside},
		"data of the old image":   {mounts: "lib/rabbitmq", site: site{own + "/catalog/x": ""}, want: own, says: outside},
		"which ignored variables": {mounts: own, site: site{own + "/catalog/x": "", "$RABBITMQ_MNESIA_DIR": "data"}, want: own, says: "stays where it is"},
		"a volume added later":    {mounts: "lib/rabbitmq " + own, site: site{theirs + "/member": ""}, want: theirs, says: "stays where it is"},
		"data in both":            {mounts: "lib/rabbitmq", site: site{theirs + "/catalog/x": "", own + "/catalog/x": ""}, says: "USAGI_DATA_DIR"},
		"of which one is named":   {mounts: own, site: site{theirs + "/catalog/x": "", own + "/catalog/x": "", "$USAGI_DATA_DIR": own}, want: own},
	} {
		t.Run(name, func(t *testing.T) {
			m := c.site.machine(t)
			abs := func(path string) string {
				path, err := filepath.Abs(path)
				must(t, err)
				return path
			}
			m.ServiceDataDir, m.RabbitMQHome = abs(own), abs("lib/rabbitmq")
			mounts := []Mount{{"/", true}, {m.ServiceDataDir, true}}
			for path := range strings.FieldsSeq(c.mounts) {
				mounts = append(mounts, Mount{Path: abs(path)})
			}
			m.ImageMounts = func() ([]Mount, error) { return mounts, nil }

			loaded, err := Load(m, Flags{})
			said := fmt.Sprint(loaded.Notices, err)
			if (err != nil) != (c.want == "") || !strings.Contains(said, c.says) || c.says == "" && len(loaded.Notices) > 0 {
				t.Errorf("it says %s, and should say %q", said, c.says)
			}
			found, _ := m.findDataDir()
			if abs(loaded.DataDir) != abs(c.want) || found != loaded.DataDir {
				t.Errorf("the node has %q and commands look in %q, but it should be %q", loaded.DataDir, found, c.want)
			}
		})
	}
}
