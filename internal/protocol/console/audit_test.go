package console_test

import (
	"fmt"
	"testing"
)

func TestTheAuditPageIsForAdministrators(t *testing.T) {
	s := start(t)
	s.addUser("watcher", "monitoring", ".*")
	for i := range 60 {
		s.api(fmt.Sprintf(`PUT queues/%%2F/q%02d {"durable":true}`, i))
	}
	v := s.logIn("guest")
	v.get("declare-queue").submit("name", "<b>typed</b>")

	latest := v.get("./").follow("Audit").says("console 127.0.0.1:", "<b>typed</b>", "q59").omits("q05")
	latest.follow("Next").says("q05", "user.created").omits("q59").follow("The latest").says("q59")
	latest.follow("administration").says("watcher", `tags=["monitoring"]`).omits("queue.created")
	v.get("audit?filter=Q07").says("q07").omits("q08")

	watcher := s.logIn("watcher")
	watcher.get("./").omits("Audit")
	watcher.get("audit").is(403)
}
