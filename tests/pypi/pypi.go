// Package pypi makes wheels and serves them as an index, for the tests and the benchmark.
package pypi

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Index is a simple repository. Its pages are /simple/NAME/, and its files /files/FILE.
type Index struct {
	// FilesAt is put before each link, for an index that keeps its files on another host.
	FilesAt string

	mu    sync.Mutex
	files map[string][]byte
	sums  map[string]string
}

// Add publishes a file, or replaces one, and returns its hash.
func (i *Index) Add(file string, data []byte) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.files == nil {
		i.files, i.sums = map[string][]byte{}, map[string]string{}
	}
	i.files[file], i.sums[file] = data, fmt.Sprintf("%x", sha256.Sum256(data))
	return i.sums[file]
}

// Spoil changes a file, and not the hash on its page.
func (i *Index) Spoil(file string, data []byte) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.files[file] = data
}

func normalise(name string) string {
	return regexp.MustCompile(`[-_.]+`).ReplaceAllString(strings.ToLower(name), "-")
}

func (i *Index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	data, kind := i.files[strings.TrimPrefix(r.URL.Path, "/files/")], "application/octet-stream"
	for _, file := range slices.Sorted(maps.Keys(i.files)) {
		if name, _, _ := strings.Cut(file, "-"); r.URL.Path == "/simple/"+normalise(name)+"/" {
			data = fmt.Appendf(data, "<a href=\"%s/files/%s#sha256=%s\">%[2]s</a>\n", i.FilesAt, file, i.sums[file])
			kind = "text/html"
		}
	}
	i.mu.Unlock()
	if data == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Length", fmt.Sprint(len(data)))
	_, _ = w.Write(data)
}

// Wheel returns a pure wheel's file name and contents. metadata holds further lines of
// METADATA. A file named entry_points.txt goes beside that.
func Wheel(name, version, metadata string, files map[string]string) (string, []byte) {
	stem := strings.ReplaceAll(name, "-", "_") + "-" + version
	info := stem + ".dist-info"
	all := map[string][]byte{
		info + "/METADATA": fmt.Appendf(nil, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s\n", name, version, metadata),
		info + "/WHEEL":    []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
	}
	for file, text := range files {
		if file == "entry_points.txt" {
			file = path.Join(info, file)
		}
		all[file] = []byte(text)
	}
	return stem + "-py3-none-any.whl", pack(info, all)
}

// pack zips files, with their RECORD.
func pack(info string, files map[string][]byte) []byte {
	names := slices.Sorted(maps.Keys(files))
	var record, wheel bytes.Buffer
	for _, name := range names {
		sum := sha256.Sum256(files[name])
		fmt.Fprintf(&record, "\"%s\",sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(files[name]))
	}
	files[info+"/RECORD"] = fmt.Appendf(record.Bytes(), "%s/RECORD,,\n", info)
	w := zip.NewWriter(&wheel)
	for _, name := range append(names, info+"/RECORD") {
		size := uint64(len(files[name])) // first, since uv reads a wheel as a stream
		header := &zip.FileHeader{Name: name, CRC32: crc32.ChecksumIEEE(files[name]), CompressedSize64: size, UncompressedSize64: size}
		header.SetMode(0o755)
		file, _ := w.CreateRaw(header) // a buffer takes all
		_, _ = file.Write(files[name])
	}
	_ = w.Close()
	return wheel.Bytes()
}
