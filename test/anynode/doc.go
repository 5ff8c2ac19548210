// Package anynode tests that any node of a cluster answers for all of it. Three nodes run in the test's
// process, and are reached as users reach them.
package anynode
