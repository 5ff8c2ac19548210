package catalog

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// ArgumentsOfCopy returns the arguments for a copy of a stream: the original's, with some changes. It leaves out the configs that
// would replace a record's timestamp, or refuse one that is old or no longer compressed, and those that would win over a changed argument.
func ArgumentsOfCopy(original, changes fieldtable.Table) fieldtable.Table {
	arguments, configs := original, configsIn(original)
	for _, rule := range configRules {
		_, changed := changes.Get(rule.argument)
		if changed || rule.name == MaxMessageBytesConfig || strings.HasPrefix(rule.name, "message.timestamp.") {
			arguments, configs = arguments.Without(rule.argument), configs.Without(rule.name)
		}
	}
	for name, value := range changes.All() {
		arguments = arguments.With(string(name), value)
	}
	for name, value := range configsIn(changes).All() {
		configs = configs.With(string(name), value)
	}
	arguments = arguments.Without(ConfigsArgument).With(queueTypeArgument, fieldtable.Text(Stream))
	if len(configs) > 0 {
		arguments = arguments.With(ConfigsArgument, fieldtable.Nested(configs))
	}
	return arguments
}
