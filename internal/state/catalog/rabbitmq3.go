package catalog

import (
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// AsOnRabbitMQ3 is the argument that, if true, turns off what a queue would not have had on RabbitMQ 3.x. For a quorum queue
// that is the default delivery limit and the two priorities. For a classic queue it is its own x-delivery-limit, which 3.8
// accepted and ignored. No redeclare compares it, so an import can add it to a queue whose applications do not know of it.
const AsOnRabbitMQ3 = "x-rabbitmq-3"

const deliveryLimit = "x-delivery-limit"

// markRabbitMQ3 adds the argument where it makes a difference.
func markRabbitMQ3(arguments fieldtable.Table) fieldtable.Table {
	if _, limited := arguments.Get(deliveryLimit); limited || typeOf(arguments) == Quorum {
		return arguments.With(AsOnRabbitMQ3, fieldtable.Bool(true))
	}
	return arguments
}

func (d *settingsBuilder) setRabbitMQ3(v fieldtable.Value) {
	if as3, _ := v.Bool(); as3 {
		d.DeliveryLimit, d.Parks, d.IgnoresPriority = backlog.Unlimited, false, true
	}
}

// argumentsInForce leaves out the arguments that a queue has only so that its applications' redeclares still match.
func argumentsInForce(arguments fieldtable.Table) fieldtable.Table {
	mark, _ := arguments.Get(AsOnRabbitMQ3)
	if as3, _ := mark.Bool(); as3 && typeOf(arguments) == Classic {
		return arguments.Without(deliveryLimit)
	}
	return arguments
}
