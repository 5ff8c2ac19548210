package console

import (
	"io"
	"mime"
	"net/http"
	"sync"
	"time"
)

// importDefinitions offers the exports too.
func importDefinitions(v *visit) *view {
	const asNamed = "the vhosts that the file names"
	upload := &input{Kind: fileInput, Name: "file", Label: "File", Required: true, Help: "An export of usagi’s or of RabbitMQ’s, in JSON."}
	into := choice("into", "Import into", asNamed, v.vhosts...)
	into.Help = "Into one vhost go only exchanges, queues, bindings, policies and parameters, whatever vhost they name."
	f := form{
		title: "Definitions", Inputs: []*input{upload, into}, Cancel: address("./", "vhost", v.scope()),
		Intro: "An import adds what is new, and replaces users, permissions, policies and shovels of the same names. It deletes nothing, and all of it takes effect or none.",
	}
	shown := v.showForm(v.confirmed(f, "Import", func() (request, error) {
		target := "definitions"
		if into.Value != asNamed {
			target = apiPath(target, into.Value)
		}
		return request{http.MethodPost, target, rawBody(upload.Value)}, nil
	}, func() (string, string) {
		return address("definitions", "vhost", v.scope()), "Imported the definitions."
	}))
	if shown != nil {
		shown.Lead = "Everything but messages. An export has the hashes of passwords, so keep it as you would a secret."
		shown.Actions = []link{{Label: "Export all", Address: "export"}}
		if v.scope() != "" {
			shown.Actions = append(shown.Actions, link{Label: "Export this vhost", Address: address("export", "vhost", v.scope())})
		}
	}
	return shown
}

func exportDefinitions(v *visit) *view {
	return v.download(v.scoped("definitions"), "definitions", ".json")
}

func showBackup(*visit) *view {
	return &view{template: "backup", Title: "Backup", Lead: "All definitions and all stored messages of this broker, as they are at one moment."}
}

func downloadBackup(v *visit) *view { return v.download("usagi/backup", "backup", ".usagi") }

// download has the browser save a reply of the API's as it comes, under a name with the time in it.
func (v *visit) download(target, name, extension string) *view {
	if v.r.Header.Get("Sec-Fetch-Site") == "cross-site" { // no other site's link may leave secrets among the user's downloads
		return v.redirect(v.section)
	}
	saved := reply{passOn: sync.OnceValue(func() io.Writer {
		filename := name + "-" + time.Now().UTC().Format("2006-01-02-150405") + extension
		v.w.Header().Set("Content-Type", "application/octet-stream")
		v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
		v.w.Header().Set("X-Accel-Buffering", "no")
		return v.w
	})}
	return v.fail(v.send(v.r.Method, target, nil, &saved))
}
