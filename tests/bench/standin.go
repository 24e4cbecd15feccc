//go:build linux

package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
)

func standIns() {
	const token, megabytes, requests = "ghp_Zq7Rk2Wm9xTb4Lc8Hd3Vn6Js1Pf5Ya0Ku2Eg", 1000, 2000
	chunk := []byte(strings.Repeat(`{"name": "Zq7", "id": 1234567890}`+"\n", 30_000)[:1e6])
	host := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path != "/large" {
			_, _ = w.Write(chunk[:200])
			return
		}
		for range megabytes {
			_, _ = w.Write(chunk)
		}
	}))
	host.EnableHTTP2 = true
	host.StartTLS() // with a certificate for example.com
	defer host.Close()
	check(os.WriteFile(scratch+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}), 0o644))
	check(os.Setenv("TOKEN", token))
	plain := boxed("shell", "--allow-host", "example.com:443="+host.Listener.Addr().String(), "--ca-file", scratch+"/ca.pem",
		"--secret", "TOKEN=env:TOKEN")
	closed, swapped := connect(plain), connect(append(plain, "--secret-for", "TOKEN=example.com"))
	defer closed.close()
	defer swapped.close()

	const curl = `curl -sf -H "Authorization: Bearer $TOKEN" -o /dev/null `
	each := func(p *peer) func() float64 {
		run := p.timer("run_command", object{"command": fmt.Sprintf(curl+`-w '%%{http_code}\n' 'https://example.com/[1-%d]' | grep -c 200`, requests)},
			fmt.Sprint(requests))
		return func() float64 { return run() / requests }
	}
	s := interleave(9, each(swapped), each(closed))
	added := s[0].quantile(0.5) - s[1].quantile(0.5)
	fmt.Printf("| a request with a stand-in, on a kept connection | %s | %s | %+.2f ms | +1 ms, %s |\n",
		s[0].format("ms"), s[1].format("ms"), added, verdict(added <= 1))

	before := memory(swapped.cmd.Process.Pid, "VmHWM")
	get := swapped.timer("run_command", object{"command": curl + "-w %{size_download} https://example.com/large"}, fmt.Sprint(megabytes*1_000_000))
	speed := interleave(5, func() float64 { return megabytes * 1000 / get() })[0]
	fmt.Printf("| 1 GB with a stand-in | %s | | | 100 MB/s, %s |\n", speed.format("MB/s"), verdict(speed.quantile(0.5) >= 100))
	fmt.Printf("| the launcher's peak memory, before and after 5 GB of that | %.1f, %.1f MiB | | | |\n",
		before, memory(swapped.cmd.Process.Pid, "VmHWM"))
}
