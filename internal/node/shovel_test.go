package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func TestAShovelChecksItsPeerAndProvesItself(t *testing.T) {
	s, root := secureSite(t)
	own := issue(t, root, named("guest"))
	s.put("own.pem", own.pem())
	s.put("own.key", own.keyPEM())
	s.put("other.pem", issue(t, nil, authority("other")).pem())
	s.start(amqps, verified, "ssl_options.fail_if_no_peer_cert = false", "ssl_cert_login_from = common_name")
	for query, want := range map[string]string{
		"cacertfile=DIR/ca.pem": "",
		"verify=verify_none":    "",
		"cacertfile=DIR/ca.pem&server_name_indication=disable":                                   "",
		"cacertfile=DIR/other.pem":                                                               "unknown authority",
		"cacertfile=DIR/other.pem&server_name_indication=disable":                                "unknown authority",
		"cacertfile=DIR/ca.pem&server_name_indication=elsewhere":                                 "elsewhere",
		"cacertfile=DIR/own.key":                                                                 "is no file of certificates",
		"cacertfile=DIR/missing":                                                                 "is no file of certificates",
		"cacertfile=DIR/ca.pem&auth_mechanism=external":                                          "not by EXTERNAL",
		"cacertfile=DIR/ca.pem&auth_mechanism=external&certfile=DIR/own.pem&keyfile=DIR/own.key": "",
	} {
		uri := "amqps://" + s.address(config.AMQP, true) + "?" + strings.ReplaceAll(query, "DIR", s.dir)
		d, err := definitions.Decode(fmt.Appendf(nil, `{"parameters":[{"component":"shovel","name":"s","value":
			{"src-uri":"amqp://","src-queue":"in","dest-uri":%q,"dest-queue":"out"}}]}`, uri), "/")
		must(t, err)
		d.DefinedBy(catalog.Owner, true)
		must(t, s.core.Catalog().Define(d))
		var status apitypes.ShovelStatus
		eventually(t, "it has tried", func() bool { status = s.core.Shovels()[0]; return status.State != apitypes.ShovelStarting })
		if (want == "") != (status.State == apitypes.ShovelRunning) || !strings.Contains(status.Reason, want) {
			t.Errorf("with %s it is %s: %s", query, status.State, status.Reason)
		}
	}
}
