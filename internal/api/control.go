package api

// controlRoutes are what `usagi ctl` needs and RabbitMQ's API lacks.
var controlRoutes = []route{}
