package httpapi

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// scopedDefinitions returns the users, permissions, policies and parameters of the path's {vhost} and {user}, or all if it has
// neither.
func (r *request) scopedDefinitions() catalog.Definitions {
	return r.catalog.Administration(catalog.Scope{Vhost: r.vhost(), User: r.PathValue("user")})
}

// define stores what was read from a body in the catalog, unless the body was invalid.
func (r *request) define(body *definitions.Entry, d catalog.Definitions) error {
	if err := body.Err(); err != nil {
		return err
	}
	d.KeepAdministrator = r.keepsAdministrator()
	return r.changer().Define(d)
}

func exportDefinitions(r *request) (any, error) {
	if err := r.recordExport("definitions.exported"); err != nil {
		return nil, err
	}
	file := object{
		"rabbit_version": config.CompatibleVersion, "rabbitmq_version": config.CompatibleVersion, "usagi_version": r.server.options.Version,
		"product_name": config.CompatibleProduct, "product_version": config.CompatibleVersion,
	}
	if r.hasWildcard("vhost") {
		d := r.catalog.ExportVhost(r.vhost())
		if d.Vhosts == nil {
			return nil, errNotFound
		}
		v, limits := d.Vhosts[0], catalog.Limits{}
		if d.VhostLimits != nil {
			limits = d.VhostLimits[0].Limits
		}
		maps.Copy(file, definitions.VhostFile(d, v.Name))
		maps.Copy(file, object{
			"rabbitmq_definition_format": "single_virtual_host", "original_vhost_name": v.Name,
			"explanation": "Definitions of virtual host '" + v.Name + "'",
			"description": v.Metadata.Description, "metadata": definitions.VhostMetadata(v), "limits": limits,
		})
	} else {
		name := r.broker.ClusterName()
		maps.Copy(file, definitions.File(r.catalog.Export()))
		maps.Copy(file, object{"rabbitmq_definition_format": "cluster", "original_cluster_name": name, "explanation": "Definitions of cluster '" + name + "'"})
	}
	if name := r.query.Get("download"); name != "" {
		r.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return file, nil
}

// uploadedDefinitions reads a file that is the body, or a field of a form.
func (r *request) uploadedDefinitions() (catalog.Definitions, error) {
	text, err := r.read(max(maxDefinitions, r.server.options.MaxBody))
	if mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); err == nil && mediaType == "multipart/form-data" {
		text, err = uploadedFile(multipart.NewReader(bytes.NewReader(text), parameters["boundary"]))
	}
	if err != nil {
		return catalog.Definitions{}, err
	}
	return definitions.Decode(text, r.vhost())
}

// remarkOnImport says where a file's policies would not apply, and which of its users could not log in. An import cannot,
// since its response has no body, as in RabbitMQ.
func remarkOnImport(r *request) (any, error) {
	d, err := r.uploadedDefinitions()
	if err != nil {
		return nil, err
	}
	remarks, err := r.catalog.ImportRemarks(d)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return remarks, nil
}

func importDefinitions(r *request) (any, error) {
	d, err := r.uploadedDefinitions()
	if err != nil {
		return nil, err
	}
	r.setDefiner(&d)
	d.KeepAdministrator = r.keepsAdministrator()
	// Whatever an entry is refused for, it is the file that is wrong.
	err = r.changer().Define(d)
	if errors.As(err, new(*refusal.Error)) && !refusal.Is(err, refusal.Unavailable) {
		err = badRequest("%v", err)
	}
	return noContent, err
}

func uploadedFile(form *multipart.Reader) (text []byte, err error) {
	for err == nil {
		var part *multipart.Part
		part, err = form.NextPart()
		if err == nil && part.FormName() == "file" {
			text, err = io.ReadAll(part)
			if err == nil {
				return text, nil
			}
		}
	}
	return nil, badRequest(`the form has no whole field "file": %v`, err)
}
