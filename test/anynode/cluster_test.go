package anynode

import "testing"

func TestAnyNodeAnswersForAll(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("order", repliesKeepTheirOrder)
	nodes.run("address", anAddressLivesAsLongAsItsConsumer)
}
