package pypi

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/tests/conda"
)

// FetchVersion is the version of mcp-server-fetch that RealFetch has.
const FetchVersion = "2025.4.7"

// RealFetch returns an index of conda-forge's mcp-server-fetch and all that it needs, repacked
// as wheels for a Python such as "3.11". The first call installs them in the user's cache.
func RealFetch(python string) (*Index, error) {
	// conda-forge's mcp leaves cryptography out, and a later soupsieve refuses Debian 12's Python.
	prefix, err := conda.Prefix("python="+python, "mcp-server-fetch="+FetchVersion, "mcp=1.28.1", "cryptography", "soupsieve<3")
	if err != nil {
		return nil, err
	}
	infos, _ := filepath.Glob(prefix + "/lib/python" + python + "/site-packages/*.dist-info")
	index := &Index{}
	for _, info := range infos {
		file, data, err := repack(prefix, info)
		if err != nil {
			return nil, fmt.Errorf("repacking %s: %w", info, err)
		}
		index.Add(file, data)
	}
	return index, nil
}

func repack(prefix, info string) (file string, wheel []byte, err error) {
	record, err := os.ReadFile(info + "/RECORD")
	if err != nil {
		return "", nil, err
	}
	rows, err := csv.NewReader(bytes.NewReader(record)).ReadAll()
	if err != nil {
		return "", nil, err
	}
	site, folder := filepath.Split(info)
	stem := strings.TrimSuffix(folder, ".dist-info")
	files := map[string][]byte{}
	for _, row := range rows {
		name := row[0]
		installersOwn := slices.Contains([]string{"RECORD", "INSTALLER", "REQUESTED", "direct_url.json"},
			strings.TrimPrefix(name, folder+"/"))
		data, err := os.ReadFile(site + name)
		if err != nil || installersOwn || !filepath.IsLocal(name) || strings.HasSuffix(name, ".pyc") {
			continue
		}
		files[name] = data
		for _, library := range condaLibraries(prefix, site+name) { // where the module's RPATH looks
			if files[stem+".data/data/lib/"+filepath.Base(library)], err = os.ReadFile(library); err != nil {
				return "", nil, err
			}
		}
	}
	tags := regexp.MustCompile(`(?m)^Tag: (\S+)`).FindAllSubmatch(files[folder+"/WHEEL"], -1)
	if len(tags) == 0 {
		return "", nil, fmt.Errorf("%s/WHEEL has no tag", folder)
	}
	return stem + "-" + string(tags[len(tags)-1][1]) + ".whl", pack(folder, files), nil
}

// condaLibraries returns those that a module loads, less the ones that every wheel may expect of the system.
func condaLibraries(prefix, module string) (paths []string) {
	if !strings.HasSuffix(module, ".so") {
		return nil
	}
	listed, _ := exec.Command("ldd", module).Output()
	for _, found := range regexp.MustCompile(`=> (\S+)`).FindAllStringSubmatch(string(listed), -1) {
		word := found[1]
		expected := slices.Contains([]string{"libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"}, filepath.Base(word))
		if strings.HasPrefix(word, prefix) && !expected {
			paths = append(paths, word)
		}
	}
	return paths
}
