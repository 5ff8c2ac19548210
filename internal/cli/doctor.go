package cli

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/client"
	"github.com/usagi-mq/usagi/internal/doctor"
)

const doctorHelp = `Say what is wrong now, and how to mend it.

It exits with 1 if it finds anything worse than a notice, or cannot ask.`

type doctorFlags struct {
	inquiry
	patience time.Duration
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use: "doctor", Short: "Say what is wrong now", Long: doctorHelp, Args: needs(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	cmd.Flags().DurationVar(&f.patience, "patience", doctor.DefaultPatience, "call a consumer stuck once it has acked nothing for `TIME`")
	f.addFlagsForAll(cmd)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, _ []string) error {
	if f.patience < time.Second {
		return fmt.Errorf("--patience is %v, but must be 1s or more", f.patience)
	}
	path := fmt.Sprintf("%s?patience=%d", f.inVhosts("doctor"), f.patience/time.Second)
	diagnosis, err := ask(cmd, &f.inquiry, client.Request{Method: http.MethodGet, Path: path}, showDiagnosis)
	if err == nil && !diagnosis.Healthy {
		return exitCode(1)
	}
	return err
}

func showDiagnosis(s screen, d answer.Diagnosis) {
	problems := 0
	for _, f := range d.Findings {
		var vhost string
		if f.Vhost != "" {
			vhost = " in vhost " + f.Vhost
		}
		s.line("%s: %s %s%s", strings.ToUpper(f.Severity), f.Kind, exchangeName(f.Name), vhost)
		s.line("  %s", f.Problem)
		if s.line("  Fix: %s", f.Fix); f.More > 0 {
			s.line("  There are %d more findings like this.", f.More)
		}
		if s.line(""); f.Severity != answer.Notice {
			problems += 1 + f.More
		}
	}
	if d.Healthy {
		s.line("Nothing is wrong.")
	} else {
		s.line("%s wrong.", counted(problems, "thing is", "things are"))
	}
}
