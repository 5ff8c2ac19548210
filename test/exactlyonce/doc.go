// Package exactlyonce is a workload of Kafka's transactions and compaction, with its checker. The power cuts run it on a lone
// node, and the simulation on a cluster. It must run in a synctest bubble.
//
// Each transaction writes to every partition of a plain topic and of a compacted one, and commits its own number as its group's
// offset. So whatever a reader gets shows which transactions it takes for committed, and all of them must agree.
package exactlyonce
