package anynode

import "testing"

func TestAnyNodeAnswersForAll(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("order", repliesKeepTheirOrder)
	nodes.run("address", anAddressLivesAsLongAsItsConsumer)
	nodes.run("connections", connectionsAreListedAndClosedFromAnyNode)
	nodes.run("turns", theActiveConsumerIsKnownEverywhere)
	nodes.run("handover", theNextActiveConsumerGoesOnInOrder)
	nodes.run("rivals", onlyARedeliveryComesOutOfOrder)
	nodes.run("prefetch", aGlobalPrefetchLeavesTheRestToOthers)
	nodes.run("limits", limitsCountEveryNodesClients)
	nodes.run("counts", countsAreNeverStale)
	nodes.run("peek", peekShowsEveryState)
	nodes.run("stream", peekShowsAStreamsOffsets)
	nodes.run("drops", dropsAreSummed)
	nodes.run("explain", explainKnowsANewBinding)
	nodes.run("transfers", messagesAreReplayedMovedAndDeleted)
	nodes.run("parked", theDefaultLimitParks)
	nodes.run("limit", onlyALimitThatWasSetDrops)
	nodes.run("load", anyNodeTakesALoad)
	nodes.run("full", aMoveStopsAtTheLimitOfAQueueInAnotherShard)
	nodes.run("permissions", aTransferKeepsToItsUsersPermissions)
	nodes.run("flow", aQueuesFlowIsKnownEverywhere)
	nodes.run("monitoring", everyQueryOfTheDashboardAndTheAlertsIsAnswered)
	nodes.run("lost", aLostNodesQueueIsRefusedByName) // which leaves two
}
