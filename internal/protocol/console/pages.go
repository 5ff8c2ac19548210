package console

// A page is what one address shows. A form is posted to the page that showed it.
type page struct {
	section    string // the address of the menu's entry that it belongs to
	show       func(*visit) *view
	takesPosts bool
}

func (p page) methods() string {
	if p.takesPosts {
		return "GET, HEAD, POST"
	}
	return "GET, HEAD"
}

// pages are all but the login.
var pages = map[string]page{
	"":        {"./", showOverview, false},
	"logout":  {"", logOut, true},
	"doctor":  {"doctor", showDoctor, false},
	"cluster": {"cluster", showCluster, false},
	"explain": {"explain", showExplanation, false},
	"drops":   {"drops", showDrops, false},
	"audit":   {"audit", showAudit, false},
	"map":     {"map", showMap, false},

	"queues":        {"queues", listQueues, false},
	"queue":         {"queues", showQueue, false},
	"declare-queue": {"queues", declareQueue, true},
	"purge-queue":   {"queues", purgeQueue, true},
	"delete-queue":  {"queues", deleteQueue, true},
	"messages":      {"queues", showMessages, false},
	"transfer":      {"queues", transferMessages, true},
	"progress":      {"queues", showProgress, true},

	"exchanges":        {"exchanges", listExchanges, false},
	"exchange":         {"exchanges", showExchange, false},
	"delayed":          {"exchanges", showDelayed, false},
	"declare-exchange": {"exchanges", declareExchange, true},
	"delete-exchange":  {"exchanges", deleteExchange, true},
	"bind":             {"exchanges", bind, true},
	"unbind":           {"exchanges", unbind, true},
	"publish":          {"exchanges", publish, true},

	"topics":       {"topics", listTopics, false},
	"topic":        {"topics", showTopic, false},
	"create-topic": {"topics", createTopic, true},
	"alter-topic":  {"topics", alterTopic, true},
	"grow-topic":   {"topics", growTopic, true},
	"delete-topic": {"topics", deleteTopic, true},

	"groups":       {"groups", listGroups, false},
	"group":        {"groups", showGroup, false},
	"reset-group":  {"groups", resetGroup, true},
	"delete-group": {"groups", deleteGroup, true},

	"connections":      {"connections", listConnections, false},
	"connection":       {"connections", showConnection, false},
	"close-connection": {"connections", closeConnection, true},
	"channels":         {"channels", listChannels, false},
	"channel":          {"channels", showChannel, false},
	"consumers":        {"consumers", listConsumers, false},

	"shovels":        {"shovels", listShovels, false},
	"shovel":         {"shovels", editShovel, true},
	"restart-shovel": {"shovels", restartShovel, true},
	"delete-shovel":  {"shovels", deleteShovel, true},

	"policies":      {"policies", listPolicies, false},
	"policy":        {"policies", editPolicy, true},
	"delete-policy": {"policies", deletePolicy, true},
	"vhosts":        {"vhosts", listVhosts, false},
	"vhost":         {"vhosts", showVhost, false},
	"edit-vhost":    {"vhosts", editVhost, true},
	"delete-vhost":  {"vhosts", deleteVhost, true},
	"users":         {"users", listUsers, false},
	"user":          {"users", showUser, false},
	"edit-user":     {"users", editUser, true},
	"delete-user":   {"users", deleteUser, true},
	"grant":         {"users", grant, true},
	"revoke":        {"users", revoke, true},

	"definitions":     {"definitions", importDefinitions, true},
	"export":          {"definitions", exportDefinitions, false},
	"backup":          {"backup", showBackup, false},
	"download-backup": {"backup", downloadBackup, false},
}

// An entry is a link of the menu. Key is what follows "g" on the keyboard.
type entry struct {
	Label, Page, Key string
}

var menu = []struct {
	title   string
	entries []entry
}{
	{"", []entry{{"Overview", "./", "o"}, {"Cluster", "cluster", "l"}}},
	{"Diagnose", []entry{{"Doctor", "doctor", "d"}, {"Explain", "explain", "x"}, {"Drops", "drops", "r"}, {"Audit", "audit", "a"}}},
	{"Routing", []entry{{"Queues", "queues", "q"}, {"Exchanges", "exchanges", "e"}, {"Topics", "topics", "t"}, {"Map", "map", "m"}}},
	{"Clients", []entry{{"Connections", "connections", "c"}, {"Channels", "channels", "h"}, {"Consumers", "consumers", "n"},
		{"Groups", "groups", "k"}, {"Shovels", "shovels", "s"}}},
	{"Settings", []entry{{"Policies", "policies", "p"}, {"Vhosts", "vhosts", "v"}, {"Users", "users", "u"},
		{"Definitions", "definitions", "f"}, {"Backup", "backup", "b"}}},
}
