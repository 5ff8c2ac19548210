package inspect

import "github.com/usagi-mq/usagi/internal/broker"

// PeerCalls are what a node must serve for the inspections that are made on others.
var PeerCalls = []broker.PeerCall{
	pageCall, oldestCall, holdersCall, publishersCall, connectionsCall, closeCall, trafficCall, dropsCall, restartCall,
}
