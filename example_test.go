package usagi_test

import (
	"fmt"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi"
)

func Example() {
	dir, _ := os.MkdirTemp("", "usagi")
	defer os.RemoveAll(dir)
	broker, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0"})
	if err != nil {
		panic(err)
	}
	defer broker.Close()

	conn, _ := amqp.Dial(broker.AMQPURL())
	defer conn.Close()
	ch, _ := conn.Channel()
	queue, _ := ch.QueueDeclare("orders", true, false, false, false, nil)
	_ = ch.Publish("", queue.Name, false, false, amqp.Publishing{Body: []byte("one rabbit"), DeliveryMode: amqp.Persistent})
	order, _, _ := ch.Get(queue.Name, true)
	fmt.Println(string(order.Body))
	// Output: one rabbit
}
