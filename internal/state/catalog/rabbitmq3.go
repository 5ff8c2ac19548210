package catalog

import (
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// AsOnRabbitMQ3 is the argument that, if true, spares a queue what it would not have had on RabbitMQ 3.x: a quorum queue
// its default delivery limit and its two priorities, and a classic queue its own x-delivery-limit, which 3.8 accepted and
// ignored. No redeclare compares it, so an import can give it to a queue whose applications have never heard of it.
const AsOnRabbitMQ3 = "x-rabbitmq-3"

const deliveryLimit = "x-delivery-limit"

// markRabbitMQ3 adds the argument where it makes a difference.
func markRabbitMQ3(arguments fieldtable.Table) fieldtable.Table {
	if _, limited := arguments.Get(deliveryLimit); limited || typeOf(arguments) == Quorum {
		return arguments.With(AsOnRabbitMQ3, fieldtable.Bool(true))
	}
	return arguments
}

func (d *draft) setRabbitMQ3(v fieldtable.Value) {
	if as3, _ := v.Bool(); as3 {
		d.DeliveryLimit, d.Parks, d.IgnoresPriority = backlog.Unlimited, false, true
	}
}

// argumentsInForce leaves out of a queue's arguments those that it has only for its applications' redeclares.
func argumentsInForce(arguments fieldtable.Table) fieldtable.Table {
	mark, _ := arguments.Get(AsOnRabbitMQ3)
	if as3, _ := mark.Bool(); as3 && typeOf(arguments) == Classic {
		return arguments.Without(deliveryLimit)
	}
	return arguments
}
