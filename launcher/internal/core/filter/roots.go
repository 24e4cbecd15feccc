package filter

import (
	"net/url"
	"path"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// mapRoots rewrites a client's answer to roots/list. Roots name host paths,
// which in a sandbox would give away the layout and point at the wrong thing.
func (f *Filter) mapRoots(result gjson.Result) string {
	o, _ := rpc.ReadObject(result)
	return o.With(result.Raw, "roots", func(roots gjson.Result) string {
		return rpc.EditArray(roots, func(root gjson.Result) string {
			fields, err := rpc.ReadObject(root, "uri")
			uri := f.sandboxURI(fields.Get("uri").Str)
			if err != nil || uri == "" {
				return ""
			}
			return fields.With(root.Raw, "uri", func(gjson.Result) string { return mask.Quote(uri) })
		})
	})
}

// mapInputResponses does the same where answers travel inside a repeated request.
func (f *Filter) mapInputResponses(responses gjson.Result) string {
	o, _ := rpc.ReadObject(responses)
	return o.Edit(responses.Raw, func(_ string, response gjson.Result) string { return f.mapRoots(response) })
}

// sandboxURI returns where the closest mount shows a host path, or "" if none does.
func (f *Filter) sandboxURI(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" || u.Host != "" && u.Host != "localhost" {
		return ""
	}
	hostPath, best, mapped := path.Clean(u.Path), "", ""
	for _, m := range f.Mounts {
		for _, source := range []string{m.Source, m.Given} {
			if !m.Role.IsCover() && len(source) > len(best) && policy.Within(hostPath, source) {
				best, mapped = source, path.Join(m.Target, strings.TrimPrefix(hostPath, source))
			}
		}
	}
	if mapped == "" {
		return ""
	}
	return (&url.URL{Scheme: "file", Path: mapped}).String()
}
