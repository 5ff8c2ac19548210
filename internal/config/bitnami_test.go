package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAContainerThatIsSetUpForBitnamisImageIsToldSo(t *testing.T) {
	load := func(s site, mount string) (Config, error) {
		m := s.machine(t)
		m.ImageMounts = func() ([]Mount, error) { return []Mount{{Path: "/"}, {Path: mount}}, nil }
		return Load(m, Flags{})
	}
	for mount, refused := range map[string]bool{"/bitnami": true, "/bitnami/rabbitmq/conf": true, "/opt/bitnami/rabbitmq/.rabbitmq/mnesia": true, "/bitnami-export": false} {
		if _, err := load(site{}, mount); refused != strings.Contains(fmt.Sprint(err), mount+" is mounted as for Bitnami's image") {
			t.Errorf("a mount at %s gives %v", mount, err)
		}
	}

	variables := site{"$RABBITMQ_ERL_COOKIE": "c", "$RABBITMQ_USERNAME": "u", "$RABBITMQ_DEFAULT_USER": "u"}
	c, err := load(variables, "/data")
	must(t, err)
	same(t, noticed(c), []string{"RABBITMQ_ERL_COOKIE at the environment"})
	same(t, noticed(variables.load(t, Flags{})), []string(nil))
}
