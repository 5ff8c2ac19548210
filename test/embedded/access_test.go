package embedded

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func user(name, password string) []catalog.User {
	return []catalog.User{{Name: name, Credential: &catalog.Credential{Password: password}}}
}

func grant(p catalog.Permissions) []catalog.Grant {
	return []catalog.Grant{{User: "orders", Vhost: "shop", Permissions: p}}
}

func TestUsersVhostsAndPermissionsAreEnforcedAndSurviveARestart(t *testing.T) {
	dir := t.TempDir()
	b := startNodeIn(t, dir)
	must(t, b.Broker().Catalog().Define(catalog.Definitions{
		Vhosts: []catalog.Vhost{{Name: "shop"}}, Users: user("orders", "secret"),
		Grants: grant(catalog.Permissions{Configure: `^orders\.(?!audit)`, Write: `^amq\.default$`}),
	}))
	must(t, b.Close())
	b = startNodeIn(t, dir)
	at := "@" + b.AMQPAddr()

	for _, login := range []string{"orders:wrong", "nobody:secret"} {
		_, err := amqp.Dial("amqp://" + login + at + "/shop")
		expectCode(t, err, amqp.AccessRefused, "Login was refused")
	}
	for login, text := range map[string]string{
		"orders:secret" + at + "/":      "access to vhost '/' refused for user 'orders'",
		"orders:secret" + at + "/other": "vhost other not found",
		"guest:guest" + at + "/shop":    "access to vhost 'shop' refused for user 'guest'",
	} {
		_, err := amqp.Dial("amqp://" + login)
		expectCode(t, err, amqp.NotAllowed, text)
	}

	url := "amqp://orders:secret" + at + "/shop"
	s := dial(t, url)
	s.declare("orders.new", true, nil)
	s.put("", "orders.new", "m", amqp.Persistent)
	_, err := dial(t, url).QueueDeclare("orders.audit", true, false, false, false, nil)
	expectCode(t, err, amqp.AccessRefused, "configure access to queue 'orders.audit' in vhost 'shop' refused for user 'orders'")
	_, _, err = dial(t, url).Get("orders.new", true)
	expectCode(t, err, amqp.AccessRefused, "read access to queue 'orders.new'")
	_, err = dial(t, b.AMQPURL()).QueueDeclarePassive("orders.new", true, false, false, false, nil)
	expectCode(t, err, amqp.NotFound, "in vhost '/'")

	// A change bites on a connection that is open.
	must(t, b.Broker().Catalog().Define(catalog.Definitions{Grants: grant(catalog.Permissions{Read: ".*"})}))
	s.expect("orders.new", "m")
	closed := s.NotifyClose(make(chan *amqp.Error, 1))
	s.send("", "orders.new", "refused", amqp.Persistent)
	expectCode(t, receive(t, closed), amqp.AccessRefused, "write access to exchange 'amq.default'")
}

func TestGuestMayConnectFromLoopbackOnly(t *testing.T) {
	core := startNodeIn(t, t.TempDir()).Broker()
	logIn := func(user, password, address string) error {
		_, err := core.Auth().LogIn(auth.Credentials{User: user, Password: password, Address: address})
		return err
	}
	must(t, logIn("guest", "guest", "127.0.0.1:1"))
	if err := logIn("guest", "guest", "192.0.2.1:1"); !refusal.Is(err, refusal.Denied) {
		t.Errorf("guest from elsewhere: %v", err)
	}
	must(t, core.Catalog().Define(catalog.Definitions{Users: user("app", "secret")}))
	must(t, logIn("app", "secret", "192.0.2.1:1"))
}
